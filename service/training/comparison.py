"""`if_better`: the new request against the live version's, both fitted and scored on the same split."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from service.errors import Invalid, quoted
from service.model.estimator import Estimator
from service.model.fitted import FittedModel
from service.model.report import Comparison
from service.numerics.arrays import Array
from service.numerics.losses import LOG_LOSS, Loss
from service.tabular.reading.conform import conform
from service.tabular.schema import TableInfo
from service.tabular.table import Columns, Partition, Table
from service.training.evaluate import select_for
from service.training.passes import Passes
from service.training.request import Validation, request_of
from service.training.resolve import Plan, resolve
from service.training.rows import BlockReader, EncodedRows, TableBlock
from service.training.scores import class_scores
from service.training.selection import Filter
from service.training.solved import Solved, solve

T = TypeVar("T")

# Below this, a fifth of the rows would decide by luck, so each fifth takes its turn.
_FEW_ROWS = 5_000
_TIE = 1e-9


def divide(plan: Plan, info: TableInfo, by: Callable[[Validation], T]) -> tuple[Validation, T]:
    """Divides the rows by the request's validation or, without one, by the first default that they allow."""
    *preferred, last = [plan.request.validation] if plan.request.validation else _default_validations(plan, info)
    for validation in preferred:
        with suppress(Invalid):
            return validation, by(validation)
    return last, by(last)


def _default_validations(plan: Plan, info: TableInfo) -> Sequence[Validation]:
    dates = [c.name for c in info.columns if c.type == "datetime" and not c.missing and not c.problem]
    dates.sort(key=lambda name: name not in plan.schema.places)
    at_random = [Validation(folds=5)] * (info.rows <= _FEW_ROWS) + [Validation(holdout=0.2)]
    return [Validation(holdout=0.2, order_by=name) for name in dates[:1]] + at_random


class Contest:
    """Sums both sides' loss over the held-out rows that both can predict."""

    def __init__(self, plan: Plan, live: FittedModel, table: Table, passes: Passes) -> None:
        self._live, self._table, self._passes, self._limits = live, table, passes, plan.limits
        check_comparable(plan, live, table)
        self._live_plan = None
        if live.request is not None:
            with suppress(Invalid):
                self._live_plan = resolve(request_of(live), table, passes, plan.limits)
        self._sums = np.zeros(4)
        self._loss: Loss | None = None

    def add(self, ours: Solved, training: Filter, testing: Filter) -> None:
        their_estimator, their_rows = self._live_side(ours, training, testing)
        if not ours.prepared.target.levels:
            self._loss = ours.solution.loss
        elif ours.estimator.gives_log_odds and their_estimator.gives_log_odds:
            self._loss = LOG_LOSS
        sides = (ours.estimator, ours.held_out(testing)), (their_estimator, their_rows)
        task = partial(_sums, self._loss, [(estimator, rows.reader(dense=True)) for estimator, rows in sides])
        pairs = zip(self._table.partitions, their_rows.table.partitions, strict=True)
        try:
            self._sums += sum(self._passes.map(task, [_Pair(pair, pair[0].first_row, pair[0].rows) for pair in pairs]))
        except Invalid as error:  # Our side has been scored on these rows already.
            raise cannot_compare(error.detail) from None

    def verdict(self) -> Comparison:
        return verdict(self._loss, self._sums)

    def _live_side(self, ours: Solved, training: Filter, testing: Filter) -> tuple[Estimator, EncodedRows]:
        """Its request fitted on the same rows or, where that cannot be done, the live version as it is."""
        if self._live_plan:
            with suppress(Invalid):
                refitted = solve(self._live_plan, self._table, self._passes, [training], ours.prepared.data.split)
                return refitted.estimator, refitted.held_out(testing)
        live = self._live
        try:
            table = conform(self._table, live.schema.expected(), self._limits)
            selection = replace(select_for(live, table, encoded=True), weights=None, missing="drop")
        except Invalid as error:
            raise cannot_compare(error.detail) from None
        return live.estimator, EncodedRows(table, self._passes, selection.lenient())


def check_comparable(plan: Plan, live: FittedModel, table: Table) -> None:
    target = table.info.find(live.target.name)
    if (
        target is None
        or target.name != plan.schema.target.name
        or bool(live.classes) != bool(plan.schema.target.levels)
    ):
        raise cannot_compare(f"It is a {live.report.task} of {quoted(live.target.name)}.")


def verdict(loss: Loss | None, sums: Array) -> Comparison:
    """From the rows, their weight, and each side's weighted loss."""
    rows, weight, *totals = sums.tolist()
    if not rows:
        raise cannot_compare("It can predict none of the held-out rows.")
    ours, theirs = (total / weight for total in totals)
    if not np.isfinite([ours, theirs]).all():
        raise cannot_compare("The errors on the held-out rows overflow.")
    candidate, live = (loss.figure(mean) if loss else 1 - mean for mean in (ours, theirs))
    metric = loss.name if loss else "accuracy"
    return Comparison(
        metric=metric, rows=int(rows), candidate=candidate, live=live, better=ours <= theirs * (1 + _TIE) + 1e-24
    )


def cannot_compare(reason: str) -> Invalid:
    detail = f"The live version cannot be scored on this dataset. {reason} Set `promote` to true or false."
    return Invalid("cannot_compare", detail)


def _sums(loss: Loss | None, sides: list[tuple[Estimator, BlockReader]], partitions: Partition) -> Array:
    """Rows, their weight, and each side's weighted loss."""
    assert isinstance(partitions, _Pair)
    losses, weights = np.full((2, partitions.rows), np.nan), np.ones(partitions.rows)
    scored = np.zeros((2, partitions.rows), bool)
    for side, ((estimator, read), partition) in enumerate(zip(sides, partitions.each, strict=True)):
        for block in read(partition):
            rows = block.positions - partition.first_row
            losses[side, rows], scored[side, rows] = _row_losses(loss, estimator, block), True
            if side == 0 and block.weights is not None:
                weights[rows] = block.weights
    both = scored.all(axis=0)
    return np.array([both.sum(), weights[both].sum(), *(losses[:, both] @ weights[both])])


def _row_losses(loss: Loss | None, estimator: Estimator, block: TableBlock) -> Array:
    """Without a loss, whether the class is wrong."""
    rows = block.encoded
    if rows.encoder.schema.target.levels:
        scores = class_scores(estimator, block)
        return np.asarray(-scores[block.y, np.arange(len(block.y))] if loss else scores.argmax(axis=0) != block.y)
    assert loss
    eta = estimator.linear_predictor(rows, estimator.predict(rows, repeatable=False))
    return loss.per_row(block.actual, estimator.in_target_units(rows.encoder, eta))


@dataclass(frozen=True)
class _Pair:
    """The same rows in two tables: the live version may read the dataset in its own way."""

    each: tuple[Partition, Partition]
    first_row: int
    rows: int

    def read(self, names: Sequence[str]) -> Columns:
        return self.each[0].read(names)
