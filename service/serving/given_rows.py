"""The rows that a request for a forecast gives, as JSON or as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from service.errors import Invalid, listed
from service.features.faults import refuse_first
from service.features.schema import Feature, InputSchema
from service.features.values import feature_values
from service.limits import Limits
from service.numerics.arrays import Array
from service.serving.decoding import from_objects, match_features
from service.serving.forecast import MOST_FORECASTS
from service.tabular.options import ReadOptions
from service.tabular.schema import fold_name

Rows = list[dict[str, Any]]


class GivenRows(Protocol):
    @property
    def names(self) -> set[str]:
        """The columns that any row has."""

    @property
    def objects(self) -> Rows:
        """Each row, with at least the columns that the time is made from, if it is made from several."""

    def __len__(self) -> int: ...

    def read(self, features: tuple[Feature, ...]) -> Array:
        """rows × features. It refuses the first row that lacks one, or has a value that it cannot take."""


@dataclass(frozen=True)
class JsonRows:
    schema: InputSchema
    objects: Rows

    @property
    def names(self) -> set[str]:
        return set().union(*self.objects)

    def __len__(self) -> int:
        return len(self.objects)

    def read(self, features: tuple[Feature, ...]) -> Array:
        return from_objects(replace(self.schema, features=features), self.objects)


@dataclass(frozen=True)
class TableRows:
    """A table's values of a schema's features, by name, for those that it has."""

    names: set[str]
    values: dict[str, Array]
    objects: Rows
    count: int

    @staticmethod
    def of(path: Path, options: ReadOptions, limits: Limits, schema: InputSchema, parts: Sequence[str]) -> "TableRows":
        """`parts` are the columns that the time is made from."""
        # The API's own process never reads a table, and need not load what does.
        from service.tabular.formats.opening import open_source
        from service.tabular.reading.expected import read_cells
        from service.tabular.reading.plan import ColumnPlan
        from service.tabular.reading.scan import Piece, Scan

        def consume(plans: dict[str, ColumnPlan], pieces: Iterator[Piece]) -> TableRows:
            pairs = zip(schema.features, match_features(schema, list(plans)), strict=True)
            sources = [(feature, name) for feature, name in pairs if name is not None]
            timed = [name for name in plans if fold_name(name) in map(fold_name, parts)]
            values: dict[str, list[Array]] = {feature.name: [] for feature, _ in sources}
            objects, count = Rows(), 0
            for piece in pieces:
                rows = piece.chunk.rows
                if (count := count + len(rows)) > MOST_FORECASTS:
                    raise Invalid("too_many_forecasts", f"A forecast takes up to {MOST_FORECASTS:,} rows in one call.")
                for row, fault in piece.chunk.ragged.items():
                    raise Invalid("invalid_row", f"Row {row} {fault}.")
                for feature, name in sources:
                    cells = piece.column(name)
                    found, faults = feature_values(feature, read_cells(plans[name], cells), cells.text)
                    refuse_first(faults, lambda at, rows=rows: f"Row {rows[at]}")  # type: ignore[misc]
                    values[feature.name].append(found)
                objects += ({name: piece.column(name).text(at) for name in timed} for at in range(len(rows)) if timed)
            return TableRows(set(plans), {name: np.concatenate(own) for name, own in values.items()}, objects, count)

        with open_source(path, path.parent, options, limits) as source:
            scan = Scan(source, options, limits, expected=[f.expected for f in schema.features], verbatim=True)
            return scan.run(scan.plans, consume)

    def holding(self, schema: InputSchema, held: dict[str, str]) -> "TableRows":
        """The table with these values in every row, for those of the features that it lacks."""
        names = match_features(schema, list(held))
        if spare := held.keys() - names:
            raise Invalid("invalid_request", f"The query gives {listed(spare)}. The model has {listed(schema.names)}.")
        lacking = tuple(f for f, name in zip(schema.features, names, strict=True) if name and f.name not in self.values)
        if not lacking:
            return self
        [row] = JsonRows(schema, [held]).read(lacking)
        values = {feature.name: np.full(self.count, value) for feature, value in zip(lacking, row, strict=True)}
        return replace(self, names=self.names | set(values), values=self.values | values)

    def __len__(self) -> int:
        return self.count

    def read(self, features: tuple[Feature, ...]) -> Array:
        if absent := [feature.name for feature in features if feature.name not in self.values]:
            detail = f"The forecast needs {listed(absent)}, but the table has {listed(sorted(self.names))}."
            raise Invalid("missing_feature", detail)
        return np.array([self.values[feature.name] for feature in features]).reshape(len(features), self.count).T
