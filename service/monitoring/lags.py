"""What a time series remembers of the rows that it was scored on."""

from dataclasses import dataclass

import numpy as np

from service.model.estimators.series.rows import SeriesRows
from service.numerics.arrays import Array


@dataclass(frozen=True)
class Lags:
    """The last rows that a time series was scored on without learning them. The next rows' lags come from these."""

    updates: int
    """Of the version whose schema they were read through. Its successors have no use for them."""
    cells: Array
    """A `Timeline`'s columns and then each row's series, flattened."""
    height: int = 0
    """How many values each row has in `cells`. This and `reach` are 0 in what 0.2.0 stored."""
    reach: int = 0
    """How many rows of each series are worth keeping."""

    @staticmethod
    def of(updates: int, rows: SeriesRows, reach: int) -> "Lags":
        """Of the last so many of each series' rows, which are in order."""
        following = rows.series.searchsorted(rows.series, "right") - np.arange(len(rows))
        cells = np.vstack([rows.columns, rows.series])[:, following <= reach]
        return Lags(updates, cells.ravel(), len(cells), reach)

    def rows(self, columns: int) -> SeriesRows:
        """Of a timeline with so many columns."""
        cells = self.cells.reshape(columns + 1, -1)
        return SeriesRows.kept(cells[:-1], cells[-1].astype(np.intp))

    def latest(self, columns: int, series: int) -> Array:
        """The last time of each of so many series, or minus infinity."""
        rows = self.rows(columns)
        return rows.latest(series, rows.has_target)

    def after(self, sent: "Lags") -> "Lags":
        """These with the rows of one more table. It replaces those of its own series from its first time on."""
        if sent.updates != self.updates:
            return max(self, sent, key=lambda lags: lags.updates)
        old, new = self.rows(sent.height - 1), sent.rows(sent.height - 1)
        first = new.earliest((old + new).series.max(initial=0) + 1)
        return Lags.of(sent.updates, (old[old.times < first[old.series]] + new).in_order(), sent.reach)
