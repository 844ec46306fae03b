"""Two models on the same rows: `if_better`, and a fit for each group against one for all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from service.errors import Invalid, quoted
from service.evaluation.predictions import Predicted, Predictions
from service.evaluation.scores import Scores
from service.features.schema import InputSchema
from service.model.fitted import FittedModel
from service.model.report import Comparison
from service.numerics.losses import BRIER, LOG_LOSS, Loss
from service.tabular.schema import TableInfo
from service.tabular.table import Columns, Partition

_TIE = 1e-9


class Paired(NamedTuple):
    """Two models' scores, with the sum of one loss, on the rows that both predict."""

    ours: Scores
    theirs: Scores

    def merged(self, other: "Paired") -> "Paired":
        return Paired(self.ours + other.ours, self.theirs + other.theirs)

    @property
    def losses(self) -> tuple[float, float]:
        """Each side's mean loss."""
        ours, theirs = (float(side.sums["loss"][0] / side.weight[0]) for side in self)
        return ours, theirs

    @property
    def is_worse(self) -> bool:
        """Whether our side loses by more than rounding, which is all that two exact fits differ in."""
        (ours, theirs), size = self.losses, float(self.ours.total(centred=False)[0] / self.ours.weight[0])
        return ours > theirs * (1 + _TIE) + 1e-24 * (1 + size)


def shared_loss(loss: Loss, ours: FittedModel, theirs: FittedModel) -> Loss:
    """The measure for a pair: our solver's own loss or, for classes, a proper score of the probabilities."""
    if not ours.classes:
        return loss
    return LOG_LOSS if ours.estimator.gives_log_odds and theirs.estimator.gives_log_odds else BRIER


def pair(ours: Predictions, theirs: Predictions, loss: Loss, keep: slice | None = None) -> Paired:
    """Both sides' scores, under our weights. They may read the same table in their own ways."""
    both = [
        _Both(parts, parts[0].first_row, parts[0].rows)
        for parts in zip(ours.partitions, theirs.partitions, strict=True)
    ]
    return reduce(Paired.merged, ours.passes.map(partial(_pair, ours.predict, theirs.predict, loss, keep), both))


def comparison(paired: Paired, loss: Loss) -> Comparison:
    if not paired.ours.rows:
        raise cannot_compare("It can predict none of the held-out rows.")
    ours, theirs = paired.losses
    if not np.isfinite([ours, theirs]).all():
        raise cannot_compare("The errors on the held-out rows overflow.")
    better = not paired.is_worse
    return Comparison(
        metric=loss.name, rows=paired.ours.rows, candidate=loss.figure(ours), live=loss.figure(theirs), better=better
    )


def check_comparable(schema: InputSchema, live: FittedModel, info: TableInfo) -> None:
    target = info.find(live.target.name) or live.target  # A count of rows is no column.
    if target.name != schema.target.name or bool(live.classes) != bool(schema.target.levels):
        raise cannot_compare(f"It is a {live.report.task} of {quoted(live.target.name)}.")
    if bool(live.schema.time) != bool(schema.time):
        raise cannot_compare("Only one of the two is a time series, which has the rows before each to go by.")


def cannot_compare(reason: str) -> Invalid:
    detail = f"The live version cannot be scored on this dataset. {reason} Set `promote` to true or false."
    return Invalid("cannot_compare", detail)


@dataclass(frozen=True)
class _Both:
    """The same rows in two tables."""

    each: tuple[Partition, Partition]
    first_row: int
    rows: int

    def read(self, names: Sequence[str]) -> Columns:
        return self.each[0].read(names)


def _pair(
    ours: Callable[[Partition], Predicted],
    theirs: Callable[[Partition], Predicted],
    loss: Loss,
    keep: slice | None,
    both: Partition,
) -> Paired:
    assert isinstance(both, _Both)
    with np.errstate(all="ignore"):
        first, second = ours(both.each[0]), theirs(both.each[1])
        _, in_first, in_second = np.intersect1d(first.positions, second.positions, True, True)
        first = first.take(in_first)
        second = replace(second.take(in_second), weights=first.weights)
        return Paired(Scores.of(first, loss=loss), Scores.of(second, keep=keep, loss=loss))
