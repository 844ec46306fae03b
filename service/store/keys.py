"""API keys. Only a digest is kept; a key is 256 random bits, so a fast hash is enough."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import select

from service.errors import NotFound, quoted
from service.store.database import Database, announce, now
from service.store.signals import KEYS
from service.store.tables import api_keys

KeyScope = Literal["predict", "read", "rows", "admin"]


@dataclass(frozen=True)
class ApiKey:
    seq: int
    id: str
    name: str
    digest: str
    scope: KeyScope
    rate_limit: float | None
    created_at: datetime
    revoked_at: datetime | None


def digest_of(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


class Keys:
    """The stored keys, revoked ones included."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, scope: KeyScope, rate_limit: float | None) -> tuple[str, str]:
        """The new key's id, and its secret."""
        key_id, secret = secrets.token_hex(4), f"fl_{secrets.token_hex(32)}"
        row = {"id": key_id, "name": name, "scope": scope, "rate_limit": rate_limit, "created_at": now()}
        with self._database.write() as connection:
            connection.execute(api_keys.insert(), {**row, "digest": digest_of(secret.encode())})
            announce(connection, KEYS)
        return key_id, secret

    def all(self) -> list[ApiKey]:
        with self._database.read() as connection:
            return [ApiKey(*row) for row in connection.execute(select(api_keys).order_by(api_keys.c.seq))]

    def revoke(self, key_id: str) -> None:
        with self._database.write() as connection:
            key = connection.execute(select(api_keys).filter_by(id=key_id)).first()
            if key is None:
                raise NotFound("key_not_found", f"No key has the id {quoted(key_id)}. See `fitline keys list`.")
            connection.execute(api_keys.update().filter_by(id=key_id).values(revoked_at=key.revoked_at or now()))
            announce(connection, KEYS)
