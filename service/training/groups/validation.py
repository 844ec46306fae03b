"""Held-out predictions of a grouped model, and their scores beside another model's on the same rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice
from service.features.faults import faulty_rows
from service.model.fitted import FittedModel
from service.model.groups.results import MetricColumns
from service.model.report import Metrics
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.losses import RMSE, Loss
from service.numerics.metrics import ClassScores, Errors
from service.serving.factory import predictor_for
from service.serving.predictor import Predictor
from service.tabular.table import Partition, Table
from service.training.evaluate import select_for
from service.training.groups.splits import GroupSplit, marked, marking
from service.training.passes import Passes
from service.training.scores import ranked_rows, summarise
from service.training.selection import Selection


class Predictions:
    """For each of a table's rows, what a fit that did not see it predicted: NaN where there is nothing."""

    def __init__(self, classes: tuple[str, ...], rows: int) -> None:
        self.classes = classes
        self.figures = np.full((len(classes) or 1, rows), np.nan)
        """The value or, for each class, its log probability."""
        self.loss: Loss = RMSE
        self.family: Family | None = None
        self.votes = False
        """The probabilities are shares of a vote, so a zero is an answer too, and only accuracy can judge them."""

    def add(self, model: FittedModel, table: Table, passes: Passes, rows: Array) -> None:
        """`rows` is true for those to predict."""
        selection = replace(select_for(model, table), weights=None, missing="drop").where(marked).lenient()
        known = [(at, self.classes.index(label)) for at, label in enumerate(model.classes) if label in self.classes]
        self.votes = bool(self.classes) and not model.estimator.gives_log_odds
        theirs, ours = map(list, zip(*known or [(0, 0)], strict=True))
        for positions, figures in passes.map(
            partial(_predict, predictor_for(model), selection), marking(table, rows).partitions
        ):
            self.figures[:, positions] = -np.inf
            self.figures[np.ix_(ours, positions)] = figures[theirs]

    def answered(self, y: Array) -> Array:
        """A row of a class that its fit never saw has no answer."""
        own = np.nan_to_num(y).astype(np.intp) if self.classes else 0
        figures = self.figures[own, np.arange(len(y))] + y
        answered: Array = ~np.isnan(figures) if self.votes else np.isfinite(figures)
        return answered

    def losses(self, y: Array, rows: Array, loss: Loss | None) -> Array:
        """Without a loss, whether the class is wrong."""
        if loss is None:
            return np.asarray(self.figures[:, rows].argmax(axis=0) != y[rows])
        if self.classes:
            return np.asarray(-self.figures[y[rows].astype(np.intp), np.flatnonzero(rows)])
        return loss.per_row(y[rows], self.figures[0, rows])


def _predict(predictor: Predictor, selection: Selection, partition: Partition) -> tuple[Array, Array]:
    picked = selection.read(partition)
    if not len(picked.y):
        return picked.positions, np.zeros((len(predictor.model.classes) or 1, 0))
    found = predictor.predict(np.array(picked.columns).reshape(-1, len(picked.y)).T)
    answered = ~faulty_rows(found.faults, len(picked.y))
    if found.probabilities is None:
        return picked.positions[answered], found.values[None, answered]
    with np.errstate(divide="ignore"):
        logs = np.log(found.probabilities) if found.log_probabilities is None else found.log_probabilities
    return picked.positions[answered], logs[answered].T


@dataclass(frozen=True)
class HeldOutGroups:
    """The held-out predictions of the groups' own fits, and of one fit for all groups."""

    split: GroupSplit
    grouped: Predictions
    ungrouped: Predictions

    def attach(self, model: FittedModel, table: Table) -> FittedModel:
        assert model.groups
        report, split = model.report, self.split
        rows, both = self.grouped.answered(split.y), self.ungrouped.answered(split.y)
        if not rows.any():
            raise Invalid("no_held_out_rows", "No held-out row can be predicted by its group's fit. Use fewer terms.")
        report.metrics.test = self._pooled(self.grouped, rows, model, table)
        if (both := both & rows).any():
            report.metrics.ungrouped = self._pooled(self.ungrouped, both, model, table)
            ours, theirs = (
                side.losses(split.y, both, self.ungrouped.loss) @ split.weights[both]
                for side in (self.grouped, self.ungrouped)
            )
            if theirs < ours * (1 - 1e-9):
                message = "One model for all groups predicts the held-out rows better: see metrics.ungrouped."
                report.warnings.append(Notice("grouping_did_not_help", message))
        if unscored := sum(np.count_nonzero(testing) for _, testing in split.rounds) - np.count_nonzero(rows):
            message = f"{unscored:,} held-out rows were not scored: their group's training rows cannot determine them."
            report.warnings.append(Notice("unseen_levels", message))
        metrics = model.groups.metrics | {"test": self._by_group(rows, len(model.groups), model.spec.intercept)}
        return replace(model, groups=replace(model.groups, metrics=metrics), split_columns=split.split.columns)

    def residuals(self, model: FittedModel) -> dict[int, Array]:
        """Of each member, as `scores` keeps them for conformal intervals."""
        rows, family = np.flatnonzero(self.grouped.answered(self.split.y)), self.ungrouped.family
        if self.grouped.classes or not len(rows):
            return {}
        rows = rows[self.split.groups[rows].argsort(stable=True)]
        y, predicted = (model.encoder.response(values[rows])[0] for values in (self.split.y, self.grouped.figures[0]))
        sizes = np.abs(y - predicted) * np.sqrt(
            self.split.weights[rows] / (family.variance(predicted) if family else 1)
        )
        groups, starts = np.unique(self.split.groups[rows], return_index=True)
        return dict(zip(groups.tolist(), np.split(sizes, starts[1:]), strict=True))

    def _pooled(self, side: Predictions, rows: Array, model: FittedModel, table: Table) -> Metrics:
        y, weights, figures = self.split.y[rows], self.split.weights[rows], side.figures[:, rows]
        scores = (
            ClassScores.of(y.astype(np.intp), figures, weights, True, ranked_rows(table))
            if side.classes
            else Errors.of(y, figures[0], weights, 0, None, self.ungrouped.family)
        )
        return summarise(scores, side.classes, model.spec.intercept)

    def _by_group(self, rows: Array, size: int, centred: bool) -> MetricColumns:
        groups, y, weights = self.split.groups[rows], self.split.y[rows], self.split.weights[rows]
        figures, weight = self.grouped.figures[:, rows], np.bincount(groups, weights, size)

        def mean(values: Array) -> Array:
            return np.bincount(groups, values * weights, size) / weight

        metrics: MetricColumns = {"rows": np.bincount(groups, minlength=size).astype(float)}
        if self.grouped.classes:
            log_loss = mean(self.grouped.losses(self.split.y, rows, RMSE))
            return metrics | {"accuracy": mean(figures.argmax(axis=0) == y), "log_loss": log_loss}
        # Measured from one of its own values, a constant target has no variation at all.
        anchors = np.zeros(size)
        anchors[groups] = y * centred
        moved, errors = y - anchors[groups], y - figures[0]
        mse, spread = mean(errors**2), mean((moved - centred * mean(moved)[groups]) ** 2)
        r2 = 1 - mse / np.where(spread > 0, spread, np.nan)
        return metrics | {"rss": mse * weight, "mse": mse, "rmse": np.sqrt(mse), "mae": mean(np.abs(errors)), "r2": r2}
