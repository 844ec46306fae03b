"""What each of a model's groups saw in training, to which a new row is held."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import le
from typing import Any

import numpy as np

from service.errors import Notice, quoted
from service.features.schema import Feature, InputSchema
from service.numerics.arrays import Array

# One more would only lengthen a warning that nobody reads to its end.
_MOST_NAMED_FEATURES = 100


@dataclass(frozen=True)
class Extent:
    """Each group's training ranges, and what stands in for a value that a row lacks. The groups are the last axis."""

    ranges: Array
    """2 × columns × groups: the least and the most of each input and, last, of the target. NaN where there is none."""
    fills: Array
    """inputs × groups, if gaps are filled; otherwise empty."""
    mean_weights: Array

    @staticmethod
    def of(schema: InputSchema, mean_weight: float | None) -> "Extent":
        """The extent of one group, which its schema holds."""
        ranges = np.array([(f.minimum, f.maximum) for f in (*schema.inputs, schema.target)], float).T
        fills = [np.nan if f.fill is None else f.fill for f in schema.inputs] if schema.imputes else []
        return Extent(ranges[..., None], np.array(fills, schema.dtype)[:, None], np.array([mean_weight], float))

    @property
    def nbytes(self) -> int:
        """Its memory, with the copy that `holds` reads."""
        return 2 * self.ranges.nbytes + self.fills.nbytes + self.mean_weights.nbytes

    def holds(self, row: list[float], group: int) -> bool:
        """Whether no input of one row is missing or out of range."""
        bounds = self._bounds
        lowest, highest = bounds if isinstance(bounds, list) else bounds[group].tolist()
        return all(map(le, lowest, row)) and all(map(le, row, highest))

    def outside(self, inputs: Sequence[Feature], values: Array, groups: Array, warnings: list[Notice]) -> Array | None:
        """The rows with an input outside their group's range, which `warnings` is told of; None if there are none."""
        ends = self.ranges[:, :-1] if self.ranges.shape[-1] == 1 else self.ranges[:, :-1].take(groups, axis=-1)
        columns = values.real.T[: len(inputs)]
        beyond = (columns < ends[0]) | (columns > ends[1])
        if not beyond.any() or not (beyond := beyond & (groups >= 0)).any():
            return None
        places = np.flatnonzero(beyond.any(axis=1))
        firsts, sentences = sorted(zip(beyond[places].argmax(axis=1).tolist(), places.tolist(), strict=True)), []
        for row, place in firsts[:_MOST_NAMED_FEATURES]:
            feature = inputs[place]
            low, high = map(feature.show, self.ranges[:, place, groups[row]].tolist())
            sentences.append(f"Row {row + 1}: {quoted(feature.name)} is outside the training range, {low} to {high}.")
        if len(firsts) > len(sentences):
            sentences.append(f"So are {len(firsts) - len(sentences):,} more features.")
        rows: Array = beyond.any(axis=0)
        warnings.append(Notice("extrapolation", " ".join(sentences) + in_all(rows, "have a value outside its range")))
        return rows

    @cached_property
    def _bounds(self) -> Any:
        """groups × 2 × inputs, infinite where there is no range. Those of an only group are lists already."""
        ends = self.ranges[:, :-1].transpose(2, 0, 1)
        bounds = np.ascontiguousarray(np.where(np.isnan(ends), [[-np.inf], [np.inf]], ends))
        return bounds[0].tolist() if len(bounds) == 1 else bounds


def in_all(rows: Array, what: str) -> str:
    count = np.count_nonzero(rows)
    return f" In all, {count:,} rows {what}." if count > 1 else ""
