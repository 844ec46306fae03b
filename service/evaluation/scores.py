"""The one scorer: predicted rows in, sums by group that merge, and from those the metrics."""

import operator
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from service.evaluation.predictions import Predicted
from service.features.encoder import Encoder
from service.model.report import ConfusionMatrix, Metrics
from service.model.results import MetricColumns, metrics_at
from service.numerics.arrays import Array, squared, weighted
from service.numerics.classification import auc
from service.numerics.grouped import GroupTotals
from service.numerics.losses import LOG_LOSS, Loss
from service.tabular.table import Table

# AUC and conformal intervals rank single rows. Past this many they take an evenly spaced sample.
_MOST_RANKED_ROWS = 5_000_000
# The metrics that are one of the sums, and those that are one over the weight.
_TOTALS = {"rss": "squares", "deviance": "deviance"}
_MEANS = {
    "mse": "squares",
    "mae": "absolute",
    "accuracy": "correct",
    "log_loss": "neg_log_likelihood",
    "brier": "brier",
}
# And those that are the share of right answers of the second class, in another sum.
_SHARES = {"precision": "said_second", "recall": "second"}


class Ranked(NamedTuple):
    """Single rows that are kept to be ranked: two classes' log odds, or the sizes of residuals as of weight 1."""

    groups: Array
    figures: Array
    second: Array | None = None
    """Whether each row is of the second class."""
    weights: Array | None = None
    predicted: Array | None = None
    """What the residuals are from."""


@dataclass(frozen=True)
class Scores:
    """How a model did on some rows, as sums for each group. They add up over partitions, rounds and tables."""

    sums: dict[str, Array]
    """By name, with the groups along the last axis. Errors are weighted, and a sum that does not apply is absent."""
    mean: Array
    variation: Array
    """The target's sum of squares about its `mean`."""
    confusion: Array | None = None
    """Of all groups together."""
    ranked: tuple[Ranked, ...] = ()
    unscored: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def of(rows: Predicted, size: int = 1, keep: slice | None = None, loss: Loss | None = None) -> "Scores":
        """The scores of rows in `size` groups. `keep` picks those to be `ranked`, and a `loss` is summed too."""
        total, weights, zeros = GroupTotals(rows.groups, size, len(rows)), rows.weights, np.zeros(size)
        sums = {"rows": total.count, "weight": total.count if weights is None else total(weights)}
        if not len(rows):
            return Scores(sums, zeros, zeros, unscored=rows.unscored)
        sums["log_weights"] = zeros if weights is None else total(np.log(weights))
        if loss:
            sums["loss"] = total(rows.losses(loss), weights)
        if rows.extrapolated is not None:
            sums["outside"] = total(rows.extrapolated)
        scores = (_of_classes if rows.is_classes else _of_numbers)(rows, total, sums, keep)
        return replace(scores, unscored=rows.unscored) if rows.unscored else scores

    @staticmethod
    def restored(columns: MetricColumns, weight: Array, mean: Array, variation: Array) -> "Scores":
        """The scores that gave these metrics."""
        sums = {of: columns[name] * weight for name, of in _MEANS.items() if name in columns}
        sums |= {of: columns[name] for name, of in _TOTALS.items() if name in columns}
        return Scores(sums | {"rows": columns["rows"], "weight": weight}, mean, variation)

    def __add__(self, other: "Scores") -> "Scores":
        sums = {name: self.sums.get(name, 0) + other.sums.get(name, 0) for name in self.sums | other.sums}
        share = np.divide(other.weight, sums["weight"], out=np.zeros(len(self.mean)), where=other.weight > 0)
        gap, confusions = other.mean - self.mean, [c for c in (self.confusion, other.confusion) if c is not None]
        return Scores(
            sums,  # type: ignore[arg-type]
            self.mean + gap * share,
            self.variation + other.variation + squared(gap) * self.weight * share,
            reduce(operator.add, confusions) if confusions else None,
            self.ranked + other.ranked,
            self.unscored + other.unscored,
        )

    @property
    def rows(self) -> int:
        return int(self.sums["rows"].sum())

    @property
    def weight(self) -> Array:
        return self.sums["weight"]

    @property
    def is_seasonal(self) -> Array:
        """Whether each series' better naive forecast is the seasonal one."""
        plain, seasonal = self.sums["naive_squares"]
        return np.asarray(seasonal < plain)

    @property
    def excess(self) -> Array:
        """By what share the predictions add up to more than the targets; NaN for a classifier."""
        return np.asarray(-self.sums.get("errors", np.nan) / (self.mean * self.weight))

    def total(self, centred: bool) -> Array:
        """The target's sum of squares, about its mean or about zero."""
        return self.variation if centred else self.variation + self.weight * squared(self.mean)

    def pooled(self) -> "Scores":
        """The scores of all the groups' rows as one group. Each series keeps its own naive forecast."""
        if len(self.mean) == 1:
            return self
        sums = {name: values.sum(axis=-1, keepdims=True) for name, values in self.sums.items()}
        if "naive_squares" in sums:
            sums["naive_squares"][:] = self.sums["naive_squares"].min(axis=0).sum()
        anchor = self.mean[self.weight.argmax()]
        mean = anchor + self.weight @ (self.mean - anchor) / sums["weight"]
        return replace(
            self,
            sums=sums,
            mean=mean,
            variation=np.array([self.variation.sum() + self.weight @ squared(self.mean - mean)]),
        )

    def columns(self, centred: bool | None) -> MetricColumns:
        """Each group's metrics. R² is about the mean if `centred`, else about zero, and left out for None."""
        sums, weight = self.sums, np.where(self.weight > 0, self.weight, np.nan)
        scored = np.where(self.weight > 0, 1, np.nan)
        columns = {"rows": sums["rows"]}
        columns |= {name: sums[of] * scored for name, of in _TOTALS.items() if of in sums}
        columns |= {name: sums[of] / weight for name, of in _MEANS.items() if of in sums}
        columns |= {
            name: sums["found"] / np.where(sums[of] > 0, sums[of], np.nan) for name, of in _SHARES.items() if of in sums
        }
        if "squares" in sums:
            columns["rmse"] = np.sqrt(columns["mse"])
            if centred is not None:
                columns["r2"] = 1 - sums["squares"] / np.where((total := self.total(centred)) > 0, total, np.nan)
        if "neg_log_likelihood" in sums:
            columns["deviance"] = 2 * sums["neg_log_likelihood"] * scored
        if "bounded" in sums:
            columns["coverage"] = sums["covered"] / np.where(sums["bounded"] > 0, sums["bounded"], np.nan)
        if "naive_squares" in sums:
            columns["naive_rmse"] = np.sqrt(sums["naive_squares"].min(axis=0) / weight)
        if (ranked := self.sample()) and ranked.second is not None:
            ranks = ranked.figures if ranked.predicted is None else ranked.predicted
            found = auc(ranks, ranked.second, ranked.weights, ranked.groups, len(weight))
            columns["auc"] = np.where(np.isnan(sums["brier"]), np.nan, found)
        return columns

    def metrics(
        self, classes: tuple[str, ...], centred: bool | None, columns: MetricColumns | None = None
    ) -> Metrics | None:
        """The metrics of all groups together, or those in the `columns` of one group; None if no row was scored."""
        others: dict[str, Any] = {}
        if self.confusion is not None:
            others["confusion_matrix"] = ConfusionMatrix(labels=list(classes), counts=self.confusion.tolist())
        elif centred is not None and "squares" in self.sums:
            others["r2_kind"] = "centred" if centred else "uncentred"
        if "naive_squares" in self.sums:
            kinds = set(self.is_seasonal[self.weight > 0].tolist())
            others["naive"] = "mixed" if len(kinds) > 1 else "seasonal" if True in kinds else "plain"
        return metrics_at(columns or self.pooled().columns(centred), 0, **others)

    def sample(self) -> Ranked | None:
        """All the rows that were kept to be ranked."""
        if not self.ranked:
            return None
        joined: Any = (None if parts[0] is None else np.concatenate(parts) for parts in zip(*self.ranked, strict=True))
        return Ranked(*joined)


def ranked_rows(table: Table) -> slice:
    return slice(None, None, -(-table.info.rows // _MOST_RANKED_ROWS))


def r2_is_centred(encoder: Encoder) -> bool | None:
    """The argument of `Scores.columns`. A time series has no R²: its own level would earn most of it."""
    return None if encoder.schema.time else encoder.spec.intercept


def _of_classes(rows: Predicted, total: GroupTotals, sums: dict[str, Array], keep: slice | None) -> Scores:
    actual, figures, weights, count = rows.actual, rows.predicted, rows.weights, len(rows.predicted)
    chosen = rows.chosen
    sums["correct"], ranked = total(chosen == actual, weights), []
    if count == 2:
        sums |= _of_second_class(rows, total, figures[1] if rows.is_vote else np.exp(figures[1]), actual)
    if not rows.is_vote:
        sums["neg_log_likelihood"] = total(rows.losses(LOG_LOSS), weights)
        if keep and count == 2:
            odds, heavy = figures[1, keep] - figures[0, keep], None if weights is None else weights[keep].copy()
            ranked.append(Ranked(rows.groups[keep].copy(), odds, actual[keep] == 1, heavy))
    confusion, zeros = np.bincount(actual * count + chosen, minlength=count**2), np.zeros(total.size)
    return Scores(sums, zeros, zeros, confusion.reshape(count, count), tuple(ranked))


def _of_second_class(rows: Predicted, total: GroupTotals, chances: Array, actual: Array) -> dict[str, Array]:
    chosen = rows.chosen
    parts = {"second": actual, "said_second": chosen, "found": actual * chosen, "brier": (chances - actual) ** 2}
    return {name: total(values, rows.weights) for name, values in parts.items()}


def _of_numbers(rows: Predicted, total: GroupTotals, sums: dict[str, Array], keep: slice | None) -> Scores:
    actual, weights, ranked = rows.actual, rows.weights, []
    errors = actual - rows.predicted
    sizes = np.abs(errors)
    heavy = weighted(sizes, weights)
    sums |= {"squares": total(heavy, sizes), "absolute": total(heavy)}
    if errors.dtype.kind != "c":
        sums["errors"] = total(errors, weights)
    if rows.deviances is not None:
        sums["deviance"] = total(rows.deviances, weights)
    if rows.bounds is not None:
        # An exact fit's interval is as narrow as rounding, which is no miss.
        lower, upper = rows.bounds + np.outer([-1e-13, 1e-13], np.abs(actual))
        sums |= {"covered": total((lower <= actual) & (actual <= upper)), "bounded": total(~np.isnan(lower))}
    if rows.naive is not None:
        naive = np.abs(actual - rows.naive)
        gains = np.array([naive - sizes, naive**2 - sizes**2])
        sums |= {"naive_squares": total(naive**2), "gains": total(gains), "squared_gains": total(gains**2)}
    if rows.are_chances:
        # Shares are of no class, so a group with any has none of these figures.
        sums |= _of_second_class(rows, total, rows.predicted, np.where(actual % 1 == 0, actual, np.nan))
    if keep and (rows.residuals is not None or rows.are_chances):
        heavy = np.ones(len(actual[keep])) if weights is None else weights[keep].copy()
        figures = np.abs((errors if rows.residuals is None else rows.residuals)[keep]) * np.sqrt(heavy)
        kept = Ranked(rows.groups[keep].copy(), figures, predicted=rows.predicted[keep].real.copy())
        ranked.append(kept._replace(second=actual[keep] == 1, weights=heavy) if rows.are_chances else kept)
    return Scores(sums, *total.moments(actual, weights, sums["weight"]), None, tuple(ranked))
