"""The `fitline` command. Each subcommand imports what it needs, so that small ones start quickly."""

import argparse
import gc
import ipaddress
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from service.errors import FitlineError, Invalid

if TYPE_CHECKING:
    from service.settings import Settings
    from service.store.backup import Losses
    from service.store.store import Store


def main() -> None:
    arguments = _parser().parse_args()
    try:
        arguments.run(arguments)
    except (FitlineError, OSError) as error:
        cause = getattr(error.__cause__, "orig", None)  # The database driver's own words.
        sys.exit(f"fitline: {error}" + (f"\n{cause}" if cause else ""))
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fitline",
        description="Regression as a REST service.",
        epilog="Settings are FITLINE_* variables.",
    )
    parser.add_argument("--version", action="version", version=f"fitline {version('fitline')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = _command(commands, "serve", _serve)
    serve.add_argument("--host", default="127.0.0.1", help="anything but loopback needs a key (%(default)s)")
    serve.add_argument("--port", type=_within(int, 0, 65_535), default=8000, help="0 for any (%(default)s)")
    serve.add_argument("--workers", type=_within(int, 1, 1_024), default=1, help="API processes (%(default)s)")
    serve.add_argument("--no-worker", action="store_true", help="leave jobs to `fitline worker`")
    _command(commands, "worker", _work).add_argument(
        "--alive-file", type=Path, metavar="FILE", help="touched while the worker reaches the database"
    )
    _command(commands, "migrate", _migrate)
    backup = _command(commands, "backup", _back_up)
    backup.add_argument("folder", type=Path, help="new or empty")
    backup.add_argument("--database-only", action="store_true", help="leave out the datasets' files")
    _command(commands, "restore", _restore).add_argument("folder", type=Path, help="a backup")
    _command(commands, "openapi", _print_openapi)

    keys = commands.add_parser("keys", help="Create, list and revoke API keys.")
    actions = keys.add_subparsers(required=True, metavar="ACTION")
    create = _command(actions, "create", _create_key)
    create.add_argument("--name", default="", help="a note of who holds it")
    create.add_argument(
        "--scope", choices=["predict", "read", "rows", "admin"], required=True, help="each includes those before it"
    )
    create.add_argument("--rate-limit", type=_within(float, 1e-6, 1e9), metavar="N", help="requests a second")
    _command(actions, "list", _list_keys)
    _command(actions, "revoke", _revoke_key).add_argument("id", help="as `fitline keys list` shows it")
    return parser


def _command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    run: Callable[[argparse.Namespace], None],
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)

    return number


def _open(migrate: bool = True) -> tuple["Settings", "Store"]:
    from pydantic import ValidationError

    from service.logs import configure_logs
    from service.settings import Settings
    from service.store.store import Store

    try:
        settings = Settings()
    except ValidationError as error:
        faults = (f"FITLINE_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise Invalid("invalid_setting", " ".join(faults)) from None
    configure_logs(settings.log_level)
    store = Store(settings)
    if migrate:
        store.migrate()
    return settings, store


def _unwind_on_signals(status: int = 0) -> None:
    """Leave through the `with` blocks, which drain."""

    def unwind(*_: object) -> None:
        # Sent to a process group, SIGTERM comes again from a parent such as make, and would cut the drain short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit(status)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, unwind)


def _serve(arguments: argparse.Namespace) -> None:
    """Migrate the database, then run the API with a job worker."""
    gc.disable()  # Until the API serves: imports make many objects and little garbage.
    from service.jobs.worker import Worker
    from service.logs import log

    settings, store = _open()
    family, address = _address(arguments.host, arguments.port)
    loopback = check_exposure(address[0], settings, store)
    listener = socket.create_server(address, family=family, backlog=2_048)
    host = f"[{address[0]}]" if family == socket.AF_INET6 else address[0]
    log("listening", url=f"http://{host}:{listener.getsockname()[1]}", data_dir=settings.data_dir.absolute())
    draining = threading.Event()
    _unwind_on_signals()
    # The worker comes first, so that its process warms up while the API's modules load.
    with (
        closing(store),
        nullcontext() if arguments.no_worker else Worker(settings, store, draining).in_background(),
    ):
        from service.api.server import serve_alone, serve_in_processes

        if arguments.workers == 1:
            serve_alone(settings, store, listener, loopback, draining)
        else:
            gc.enable()
            serve_in_processes(settings, listener, loopback, draining, arguments.workers)


def check_exposure(address: str, settings: "Settings", store: "Store") -> bool:
    """Whether the address is loopback. Any other is refused until there is a key."""
    loopback = ipaddress.ip_address(address).is_loopback
    if not (loopback or settings.api_key or any(key.revoked_at is None for key in store.keys.all())):
        raise Invalid(
            "key_required",
            f"Listening on {address} would let anyone in. First make a key with"
            " `fitline keys create --scope admin`, or set FITLINE_API_KEY to a long random secret.",
        )
    return loopback


def _address(host: str, port: int) -> tuple[socket.AddressFamily, tuple[str, int]]:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except socket.gaierror:
        raise Invalid("invalid_host", f"--host {host} is not an address of this machine.") from None
    return family, (str(address[0]), port)


def _work(arguments: argparse.Namespace) -> None:
    """Run queued jobs, without the API."""
    from service.jobs.worker import Worker
    from service.logs import log

    settings, store = _open()
    _unwind_on_signals()
    with closing(store), Worker(settings, store, threading.Event(), arguments.alive_file).in_background():
        log("working", data_dir=settings.data_dir.absolute())
        threading.Event().wait()


def _migrate(_arguments: argparse.Namespace) -> None:
    """Bring the database up to date."""
    _open()[1].close()


def _back_up(arguments: argparse.Namespace) -> None:
    """Copy the database and the datasets to a folder, while the service runs."""
    from service.store.backup import back_up

    # A backup before an upgrade must leave the database as the running release knows it.
    settings, store = _open(migrate=False)
    _unwind_on_signals(status=1)
    with closing(store):
        losses = back_up(store, settings, arguments.folder, with_files=not arguments.database_only)
    if losses.missing or losses.damaged:
        sys.exit(f"fitline: {arguments.folder} has all else, but keep your earlier backups.{_named(losses)}")
    print(f"Backed up to {arguments.folder}.", file=sys.stderr)


def _restore(arguments: argparse.Namespace) -> None:
    """Fill a new data folder and an empty database from a backup."""
    from service.store.backup import restore

    settings, store = _open(migrate=False)
    with closing(store):
        losses = restore(store, settings, arguments.folder)
    if losses.damaged or (losses.missing and not losses.database_only):
        sys.exit(f"fitline: {store.database.backend.name} has all else, but the backup is not whole.{_named(losses)}")
    print(f"Restored to {store.database.backend.name}.", file=sys.stderr)
    if losses.missing:
        print(f"The backup has no files for {_some(losses.missing)}. Models predict without them.", file=sys.stderr)


def _named(losses: "Losses") -> str:
    kinds = {"Damaged": losses.damaged, "Without a file": losses.missing}
    return "".join(f"\n{kind}: {_some(things)}." for kind, things in kinds.items() if things)


def _some(things: list[str], most: int = 20) -> str:
    return ", ".join(things[:most]) + (f" and {len(things) - most:,} more" if len(things) > most else "")


def _print_openapi(_arguments: argparse.Namespace) -> None:
    """Print the API's description as YAML."""
    import orjson
    import yaml

    from service.api.app import create_app

    # Through JSON, so that a schema used twice does not become a YAML anchor.
    spec = orjson.loads(orjson.dumps(create_app().openapi()))
    sys.stdout.buffer.write(yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, width=110).encode())


def _create_key(arguments: argparse.Namespace) -> None:
    """Make a key and print it, this once."""
    with closing(_open()[1]) as store:
        key_id, secret = store.keys.create(arguments.name, arguments.scope, arguments.rate_limit)
    place = store.database.backend.name
    print(f"Key {key_id}, with the scope {arguments.scope}, is in {place}. It is shown only now:", file=sys.stderr)
    print(secret)


def _list_keys(_arguments: argparse.Namespace) -> None:
    """List the keys, without their secrets."""
    line = "{:<10}{:<9}{:<12}{:<12}{:<12}{}".format
    with closing(_open()[1]) as store:
        print(line("ID", "SCOPE", "RATE LIMIT", "CREATED", "REVOKED", "NAME"))
        for key in store.keys.all():
            rate = f"{key.rate_limit:g}/s" if key.rate_limit else "-"
            revoked = str(key.revoked_at.date()) if key.revoked_at else "-"
            print(line(key.id, key.scope, rate, str(key.created_at.date()), revoked, key.name))


def _revoke_key(arguments: argparse.Namespace) -> None:
    """Refuse a key from now on, on running servers too."""
    with closing(_open()[1]) as store:
        store.keys.revoke(arguments.id)
