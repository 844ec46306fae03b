"""Who may call: keys with scopes and rate limits or, while there is no key, only local programs."""

import asyncio
import math
import mmap
import re
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Literal, get_args

from service.api.http.problems import Refusal
from service.settings import Settings
from service.store.keys import digest_of
from service.store.store import Store

Access = Literal["public", "predict", "read", "rows", "admin"]
"""Each scope includes those before it.

`read` learns what describes whole columns and models. Whatever shows single rows of data needs `rows`: a route says
so with `requires("rows")`, or leaves them out of its answer by `SeesRows`. docs/keys.md lists the cases.
"""

RANKS: dict[Access, int] = {access: rank for rank, access in enumerate(get_args(Access))}

_LOOPBACK_HOST = re.compile(rb"(?:localhost|127(?:\.[0-9]{1,3}){3}|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)
_RATE_SLOTS = 1 << 16
_LONGEST_REMEMBERED = 100


@dataclass(frozen=True, slots=True)
class Caller:
    """The holder of a key."""

    key_id: str
    scope: Access
    rate_limit: float | None = None
    slot: int = 0

    @property
    def sees_rows(self) -> bool:
        return RANKS[self.scope] >= RANKS["rows"]


ANONYMOUS = Caller("", "public")
_LOCAL = Caller("", "admin")


class Gate:
    """Tells who calls, and whether they may, from keys that it keeps in memory."""

    def __init__(self, settings: Settings, store: Store, shared: Path | None, loopback: bool) -> None:
        self._store = store
        self._configured: dict[str, Caller] = {}
        if settings.api_key:
            secret = settings.api_key.get_secret_value().strip().encode()
            self._configured[digest_of(secret)] = Caller("environment", "admin")
        self._callers = self._configured
        self._origins = {origin.encode() for origin in settings.allowed_origins if origin != "*"}
        # Valid headers since the last refresh, which spares a busy key its hashing.
        self._recent: dict[bytes, Caller] = {}
        self._refreshing = asyncio.Lock()
        self.needs_key = bool(self._configured) or not loopback
        # For each key, the time at which its allowance is whole again.
        self._spent_until = memoryview(_memory(8 * _RATE_SLOTS, shared)).cast("d")

    async def refresh(self) -> None:
        async with self._refreshing:
            keys = await asyncio.to_thread(self._store.keys.all)
            self._callers = self._configured | {
                key.digest: Caller(key.id, key.scope, key.rate_limit, key.seq % _RATE_SLOTS)
                for key in keys
                if key.revoked_at is None
            }
            self._recent = {}
            # Revoked keys count too: revoking the last one must not open the door.
            self.needs_key |= bool(keys)

    def identify(self, headers: dict[bytes, bytes]) -> Caller:
        if not self.needs_key:
            _refuse_foreign(headers, self._origins)
            return _LOCAL
        credentials = headers.get(b"authorization", b"")
        caller = self._recent.get(credentials)
        if caller is None and credentials[:7].lower() == b"bearer ":
            caller = self._callers.get(digest_of(credentials[7:].strip()))
            if caller and len(credentials) < _LONGEST_REMEMBERED:
                self._recent[credentials] = caller
        return caller or ANONYMOUS

    def admit(self, caller: Caller, access: Access) -> None:
        if RANKS[caller.scope] < RANKS[access]:
            if caller is ANONYMOUS:
                detail = "Send a valid key as `Authorization: Bearer KEY`. `fitline keys create` makes one."
                raise Refusal(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
            raise Refusal(403, "forbidden", f"This call needs the scope `{access}`; the key has `{caller.scope}`.")
        if caller.rate_limit and access != "public":
            self._spend(caller.slot, caller.rate_limit)

    def _spend(self, slot: int, rate: float) -> None:
        now, cost = monotonic(), 1 / rate
        debt = max(self._spent_until[slot] - now, 0) + cost
        # A second's worth may come at once.
        if (excess := debt - max(cost, 1)) > 1e-6:
            detail = f"This key is limited to {rate:g} requests a second."
            raise Refusal(429, "rate_limited", detail, {"Retry-After": str(math.ceil(excess))})
        self._spent_until[slot] = now + debt


def _memory(size: int, shared: Path | None) -> mmap.mmap:
    if shared is None:
        return mmap.mmap(-1, size)
    with (shared / "rates").open("a+b", buffering=0) as file:
        if file.tell() < size:
            file.write(bytes(size))  # Not a sparse file: on a full disk, touching one kills the process.
        return mmap.mmap(file.fileno(), size)


def _refuse_foreign(headers: dict[bytes, bytes], origins: set[bytes]) -> None:
    """A web page can reach loopback, by a cross-site request or by pointing its own name there."""
    host, origin = headers.get(b"host", b""), headers.get(b"origin")
    advice = "Without a key, Fitline answers only at localhost and not to other sites' pages. See `fitline keys`."
    if not _LOOPBACK_HOST.fullmatch(host):
        raise Refusal(403, "foreign_host", advice)
    if origin is not None and origin != b"http://" + host and origin not in origins:
        raise Refusal(403, "foreign_origin", advice)
