"""Remembers what each `Idempotency-Key` made, in the transaction that made it."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, exists, select

from service.errors import Invalid, TooLarge
from service.store.database import Database, now
from service.store.tables import idempotency_keys, jobs

_KEPT_FOR = timedelta(days=1)
# A job that failed for any cause but its own request or rows, such as a full disk, may well succeed if sent again.
_HAS_FAILED_IN_PASSING = exists().where(
    jobs.c.id == idempotency_keys.c.result,
    jobs.c.status == "failed",
    jobs.c.error_kind.not_in([Invalid.__name__, TooLarge.__name__]) | (jobs.c.error_code == "out_of_memory"),
)


@dataclass(frozen=True)
class Ticket:
    key: str
    fingerprint: str


class Repeated(Exception):
    """The request has been carried out before, and `result` names what it made."""

    def __init__(self, result: str) -> None:
        super().__init__(result)
        self.result = result


def check_unused(database: Database, ticket: Ticket) -> None:
    with database.read() as connection:
        _check(connection, ticket)


def redeem(connection: Connection, ticket: Ticket | None, result: str) -> None:
    if ticket:
        _check(connection, ticket)
        connection.execute(idempotency_keys.delete().filter_by(key=ticket.key))
        connection.execute(
            idempotency_keys.insert().values(
                key=ticket.key, fingerprint=ticket.fingerprint, result=result, created_at=now()
            )
        )


def forget_old(connection: Connection) -> None:
    connection.execute(idempotency_keys.delete().where(idempotency_keys.c.created_at < now() - _KEPT_FOR))


def _check(connection: Connection, ticket: Ticket) -> None:
    used = select(idempotency_keys).where(idempotency_keys.c.key == ticket.key, ~_HAS_FAILED_IN_PASSING)
    earlier = connection.execute(used).first()
    if earlier is None:
        return
    if earlier.fingerprint != ticket.fingerprint:
        raise Invalid(
            "idempotency_key_reused",
            "This Idempotency-Key was sent before with a different request. Give each request its own key.",
        )
    raise Repeated(earlier.result)
