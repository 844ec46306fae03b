"""Which files may be registered: those under a prefix that the operator allows."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from pyarrow import fs

from service.errors import Invalid, quoted
from service.tabular.external.locations import S3, filesystem_of, store_errors
from service.tabular.external.table_logs import refuse_part_of_table, refuse_table_log

MOST_FILES = 100_000
_SHOWN = 200


def shown(location: str) -> str:
    return quoted(location, _SHOWN)


class AllowedPrefixes:
    """The folders and object-store prefixes of FITLINE_REGISTER_PREFIXES."""

    def __init__(self, setting: str | None) -> None:
        prefixes = filter(None, map(str.strip, (setting or "").split(",")))
        self._prefixes = [_resolved(prefix) + "/" for prefix in prefixes]

    def check(self, location: str) -> str:
        """Gives the location with its links followed. A refusal does not tell whether anything is there."""
        if not self._prefixes:
            raise Invalid(
                "path_not_allowed",
                "This server reads no files in place: FITLINE_REGISTER_PREFIXES is not set. Upload the table.",
            )
        plain = location.startswith((S3, "/")) and location.isprintable() and not {".", ".."} & {*location.split("/")}
        if plain and (resolved := _resolved(location) + "/").startswith(tuple(self._prefixes)):
            return resolved.removesuffix("/")
        raise Invalid(
            "path_not_allowed",
            f"{shown(location)} is not under a prefix in FITLINE_REGISTER_PREFIXES. Give an absolute path or an "
            "s3:// URL, with no `..` and no link that leads elsewhere.",
        )

    def files_at(self, location: str) -> dict[str, str]:
        """The file there, or the files below it in order: each one's location, by its name below `location`."""
        root = self.check(location)
        found = {}
        try:
            with store_errors():
                for name in _objects(root) if root.startswith(S3) else _files(Path(root)):
                    found[name] = self._check_file(f"{root}/{name}" if name else root)
                    if len(found) > MOST_FILES:
                        raise Invalid("too_many_files", f"{shown(location)} holds more than {MOST_FILES:,} files.")
        except (OSError, ValueError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "the path is not valid"
            raise Invalid("no_files", f"{shown(location)} cannot be read: {cause}.") from error
        if not found:
            raise Invalid("no_files", f"There are no files at {shown(location)}.")
        return dict(sorted(found.items()))

    def _check_file(self, location: str) -> str:
        resolved = self.check(location)
        if not (resolved.startswith(S3) or Path(resolved).is_file()):
            raise Invalid("damaged_file", f"{shown(location)} is not a file. Links to folders are not followed.")
        return resolved


def _resolved(location: str) -> str:
    return (location if location.startswith(S3) else os.path.realpath(location)).rstrip("/")


def _is_hidden(name: str) -> bool:
    """Writers leave `_SUCCESS`, `.crc` files and `_temporary/` beside the data, and EMR a marker for each folder."""
    return name.endswith("$folder$") or any(part.startswith((".", "_")) for part in name.split("/"))


def _objects(root: str) -> Iterator[str]:
    filesystem, path = filesystem_of(root)
    if filesystem.get_file_info(path).is_file:
        yield ""
        return
    refuse_part_of_table(root)
    for entry in filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True)):
        refuse_table_log(name := entry.path.removeprefix(f"{path}/"))
        if entry.is_file and not _is_hidden(name):
            yield name


def _files(path: Path, name: str = "") -> Iterator[str]:
    if stat.S_ISDIR(path.lstat().st_mode):
        if not name:
            refuse_part_of_table(str(path))
        for child in path.iterdir():
            refuse_table_log(below := f"{name}/{child.name}".removeprefix("/"))
            if not _is_hidden(child.name):
                yield from _files(child, below)
    else:
        yield name
