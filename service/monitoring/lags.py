"""What a time series remembers of the rows that it was scored on."""

from dataclasses import dataclass, replace

import numpy as np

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

    def latest(self, columns: int, series: int) -> Array:
        """The last time of each of so many series, or minus infinity. A timeline has so many `columns`."""
        cells, found = self.cells.reshape(columns + 1, -1), np.full(series, -np.inf)
        cells = cells[:, ~np.isnan(cells[-2])]
        np.maximum.at(found, cells[-1].astype(np.intp), cells[-3])
        return found

    def after(self, sent: "Lags") -> "Lags":
        """These with the rows of one more table. It replaces those of its own series from its first time on."""
        if sent.updates != self.updates:
            return max(self, sent, key=lambda lags: lags.updates)
        old, new = self.cells.reshape(sent.height, -1), sent.cells.reshape(sent.height, -1)
        cells = np.hstack([rows_before(old, new[-1], new[-3]), new])
        cells = cells[:, cells[-1].argsort(stable=True)]
        following = cells[-1].searchsorted(cells[-1], "right") - np.arange(cells.shape[1])
        return replace(sent, cells=cells[:, following <= sent.reach].ravel())


def rows_before(cells: Array, series: Array, times: Array) -> Array:
    """Those of the rows of `Lags` that come before all of these rows of the same series."""
    owners = cells[-1].astype(np.intp)
    first = np.full(int(max(owners.max(initial=0), series.max(initial=0))) + 1, np.inf)
    np.minimum.at(first, series.astype(np.intp), times)
    return cells[:, cells[-3] < first[owners]]
