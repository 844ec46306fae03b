"""Records of how versions did on new rows, and each version's verdict."""

from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise

from sqlalchemy import Connection, and_, func, select

from service.errors import quoted
from service.logs import log_warning
from service.monitoring.monitor import DriftMonitor, Scored
from service.store.aliases import mark_changed, resolve
from service.store.backend import DatabaseDamaged
from service.store.checksums import Damage, ModelDamaged, sealed, unsealed
from service.store.damaged_rows import intact_page, naming_damaged_row
from service.store.database import Database, now
from service.store.idempotency import Ticket, redeem
from service.store.records import PerformanceRecord, Source
from service.store.references import LIVE, unknown_model
from service.store.tables import aliases, performance, verdicts, versions

_RECORDS = select(performance, performance.c.seq.label("id"))
_STALE = select(aliases.c.model, func.coalesce(verdicts.c.stale, False)).select_from(
    aliases.outerjoin(verdicts, and_(aliases.c.model == verdicts.c.model, aliases.c.version == verdicts.c.version))
)


@dataclass(frozen=True)
class NewRecord:
    """A table as a version did on it, ready to be stored."""

    name: str
    version: int
    monitor: DriftMonitor
    """The version's when the rows were scored. One that has been stored since takes its place."""
    scored: Scored | None
    """None for an update none of whose rows could be scored."""


class Performance:
    """The records behind `/performance`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def newest_version(self, name: str) -> int:
        with self._database.read() as connection:
            return connection.scalar(select(func.max(versions.c.version)).filter_by(model=name)) or 0

    def add(self, new: NewRecord, newest: int, ticket: Ticket | None) -> PerformanceRecord:
        """Updates that were made while the rows were being scored, after version `newest`, count them too."""
        later = select(versions.c.version, versions.c.parent).where(
            versions.c.model == new.name, versions.c.version > newest
        )
        with self._database.write() as connection:
            line = [resolve(connection, new.name, new.version)]
            for version, parent in connection.execute(later.order_by(versions.c.version)).all():
                line += [version] if parent in line else []
            monitors = [_advance(connection, new, version) for version in line]
            record = _insert(connection, new, "actuals", monitors[0])
            if monitors[0].lags:  # A time series' forecasts are to say that it is behind.
                mark_changed(connection, new.name, reload=True)
            redeem(connection, ticket, str(record.id))
        return record

    def get(self, name: str, record_id: int) -> PerformanceRecord:
        with naming_damaged_row(f"performance record {record_id}"), self._database.read() as connection:
            row = connection.execute(_RECORDS.filter_by(seq=record_id, model=name)).first()
            if row is None:
                raise unknown_model(name)
            return PerformanceRecord(**row._asdict())

    def page(self, name: str, cursor: str | None, limit: int) -> tuple[list[PerformanceRecord], str | None]:
        query = _RECORDS.filter_by(model=name)
        return intact_page(self._database, query, performance.c.seq, cursor, limit, PerformanceRecord)

    def of_version(self, name: str, version: int, limit: int) -> list[PerformanceRecord]:
        """A version's records and, from before it was made, those of the versions that it updates. Newest first."""
        listed = select(versions.c.version, versions.c.parent, versions.c.created_at).filter_by(model=name)
        with self._database.read() as connection:
            known = {row.version: row for row in connection.execute(listed.where(versions.c.version <= version))}
        line = [version]
        while line[-1] in known and known[line[-1]].parent:
            line.append(known[line[-1]].parent)
        query = _RECORDS.filter_by(model=name).where(performance.c.version.between(line[-1], version))
        records, _ = intact_page(self._database, query, performance.c.seq, None, limit, PerformanceRecord)
        made = {parent: known[child].created_at for child, parent in pairwise(line)}
        return [
            record
            for record in records
            if record.version == version
            or (record.version in made and (record.source == "observations" or record.at <= made[record.version]))
        ]

    def monitor(self, name: str, version: int) -> DriftMonitor | None:
        """To go on from. A damaged one counts as none, so the next rows start it afresh."""
        with self._database.read() as connection:
            return _intact_monitor(connection, name, version)

    def monitor_to_show(self, name: str, version: int) -> DriftMonitor | None:
        """A damaged one is refused, since a fresh one in its place would pass for a model that does well."""
        try:
            with self._database.read() as connection:
                return _read_monitor(connection, name, version)
        except (Damage, DatabaseDamaged) as error:
            detail = f"The stored verdict on version {version} of {quoted(name)} is damaged."
            raise ModelDamaged(
                "model_damaged", f"{detail} The next /actuals or /observations start it afresh."
            ) from error

    def stale_versions(self, name: str) -> set[int]:
        with self._database.read() as connection:
            return set(connection.scalars(select(verdicts.c.version).filter_by(model=name, stale=True)))

    def stale(self) -> dict[str, bool]:
        """Of every model's live version."""
        with self._database.read() as connection:
            return {name: bool(stale) for name, stale in connection.execute(_STALE.where(aliases.c.alias == LIVE))}


def record_update(connection: Connection, new: NewRecord, made: int) -> None:
    """The version that the update `made` goes on with its parent's verdict."""
    monitor = _advance(connection, new, new.version)
    _write_monitor(connection, new.name, made, replace(monitor, lags=None))
    if new.scored:
        _insert(connection, new, "observations", monitor)


def forget_records(connection: Connection, days: float) -> None:
    connection.execute(performance.delete().where(performance.c.at < now() - timedelta(days=days)))


def _insert(connection: Connection, new: NewRecord, source: Source, monitor: DriftMonitor) -> PerformanceRecord:
    assert new.scored
    row = dict(new.scored.sums.figures(), at=now(), model=new.name, version=new.version, source=source)
    row |= {"rows_dropped": new.scored.rows_dropped, "rows_excluded": new.scored.rows_excluded, "stale": monitor.stale}
    seq = connection.execute(performance.insert().returning(performance.c.seq), row).scalar_one()
    return PerformanceRecord(**row, id=seq)


def _advance(connection: Connection, new: NewRecord, version: int) -> DriftMonitor:
    monitor = _intact_monitor(connection, new.name, version) or new.monitor
    if new.scored:
        monitor = monitor.after(new.scored)
        _write_monitor(connection, new.name, version, monitor)
    return monitor


def _read_monitor(connection: Connection, name: str, version: int) -> DriftMonitor | None:
    state = connection.scalar(select(verdicts.c.state).filter_by(model=name, version=version))
    try:
        return None if state is None else DriftMonitor.decoded(unsealed(state))
    except (ValueError, TypeError, LookupError) as error:  # It was damaged before it was given a checksum.
        raise Damage from error


def _intact_monitor(connection: Connection, name: str, version: int) -> DriftMonitor | None:
    try:
        return _read_monitor(connection, name, version)
    except Damage:
        log_warning("damaged verdict starts afresh", model=name, version=version)
        return None


def _write_monitor(connection: Connection, name: str, version: int, monitor: DriftMonitor) -> None:
    key, values = {"model": name, "version": version}, {"stale": monitor.stale, "state": sealed(monitor.encoded())}
    updated = connection.execute(verdicts.update().filter_by(**key).values(values)).rowcount
    # The parent of an update may have been deleted meanwhile.
    if not updated and connection.scalar(select(versions.c.version).filter_by(**key)):
        connection.execute(verdicts.insert(), key | values)
