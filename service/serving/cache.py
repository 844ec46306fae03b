"""Loaded models, within a memory budget, and every model's aliases. It belongs to one event loop."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from service.errors import NotFound
from service.model.estimators.series.estimator import series_of
from service.model.predictor import Predictor
from service.store.aliases import ModelState
from service.store.references import split_reference
from service.store.store import Store

_ENTRY_OVERHEAD_BYTES = 2_000
_UNCHANGED = ModelState(revision=0, deletions=0, aliases={})


class Loaded(NamedTuple):
    name: str
    version: int
    predictor: Predictor


@dataclass(slots=True, eq=False)
class _Entry:
    loaded: Loaded
    nbytes: int
    references: list[str] = field(default_factory=list)


class ModelCache:
    def __init__(self, store: Store, max_bytes: int) -> None:
        self._store = store
        self._max_bytes = max_bytes
        self.nbytes = 0
        self._by_reference: dict[str, _Entry] = {}
        self._by_name: dict[str, dict[int, _Entry]] = {}
        self._by_use: OrderedDict[_Entry, None] = OrderedDict()
        self._loading: dict[tuple[str, int], asyncio.Task[_Entry]] = {}
        self._states: dict[str, ModelState] = {}
        self._revision = 0

    def __len__(self) -> int:
        return len(self._by_use)

    def get(self, reference: str) -> Loaded | None:
        """The warm path. On None, await `load`."""
        entry = self._by_reference.get(reference)
        if entry is None:
            return None
        self._by_use.move_to_end(entry)
        return entry.loaded

    async def load(self, reference: str) -> Loaded:
        """A version that is already loaded needs no database, by whichever reference it is named."""
        name, selector = split_reference(reference)
        version = self._known_version(name, selector)
        try:
            entry = None if version is None else await self._entry(name, version)
        except NotFound:  # Another process may just have moved the alias and deleted that version.
            entry = None
        if entry is None:
            entry = await self._entry(*await asyncio.to_thread(self._store.models.resolve, reference))
        current = self._known_version(name, selector) == entry.loaded.version
        if current and entry in self._by_use and reference not in self._by_reference:
            self._by_reference[reference] = entry
            entry.references.append(reference)
        return entry.loaded

    async def refresh(self) -> None:
        """Take in every change that was committed before this call."""
        changed = await asyncio.to_thread(self._store.aliases.changed_since, self._revision)
        for name, state in changed.items():
            known = self._states.get(name, _UNCHANGED)
            if state.revision <= known.revision:  # A refresh that started later got here first.
                continue
            self._states[name] = state
            self._revision = max(self._revision, state.revision)
            for entry in list(self._by_name.get(name, {}).values()):
                # One that is asked for by number stays for as long as that goes on from one change to the next.
                version = entry.loaded.version
                superseded = version not in state.aliases.values() and f"{name}@{version}" not in entry.references
                self._forget_references(entry)
                if superseded or state.deletions != known.deletions:
                    self._evict(entry)

    def _known_version(self, name: str, selector: int | str) -> int | None:
        if isinstance(selector, int):
            return selector
        return self._states.get(name, _UNCHANGED).aliases.get(selector)

    async def _entry(self, name: str, version: int) -> _Entry:
        if entry := self._by_name.get(name, {}).get(version):
            self._by_use.move_to_end(entry)
            return entry
        if (name, version) not in self._loading:
            self._loading[name, version] = asyncio.create_task(self._read(name, version))
        return await asyncio.shield(self._loading[name, version])

    async def _read(self, name: str, version: int) -> _Entry:
        deletions = self._states.get(name, _UNCHANGED).deletions
        try:
            predictor = await asyncio.to_thread(self._prepared, name, version)
        finally:
            del self._loading[name, version]
        entry = _Entry(Loaded(name, version, predictor), predictor.nbytes + _ENTRY_OVERHEAD_BYTES)
        if deletions == self._states.get(name, _UNCHANGED).deletions:
            self._keep(entry)
        return entry

    def _prepared(self, name: str, version: int) -> Predictor:
        model = self._store.models.load(name, version)
        monitor = self._store.performance.monitor(name, version) if model.estimator.keeps_rows else None
        if monitor and monitor.lags and monitor.lags.updates == model.updates:
            scored = monitor.lags.latest(len(model.schema.columns), len(model.groups))
            model = replace(model, estimator=replace(series_of(model), scored_until=scored))
        return Predictor(model).prepared()

    def _keep(self, entry: _Entry) -> None:
        while self._by_use and self.nbytes + entry.nbytes > self._max_bytes:
            self._evict(next(iter(self._by_use)))
        self._by_name.setdefault(entry.loaded.name, {})[entry.loaded.version] = entry
        self._by_use[entry] = None
        self.nbytes += entry.nbytes

    def _evict(self, entry: _Entry) -> None:
        name, version, _ = entry.loaded
        self._forget_references(entry)
        del self._by_use[entry], self._by_name[name][version]
        if not self._by_name[name]:
            del self._by_name[name]
        self.nbytes -= entry.nbytes

    def _forget_references(self, entry: _Entry) -> None:
        while entry.references:
            del self._by_reference[entry.references.pop()]
