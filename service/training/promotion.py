"""Whether a new version goes live. The checks are for broken data, and must let a real change in the world through."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features.schema import Feature
from service.model.estimators.series.timeline import Timeline
from service.model.fitted import FittedModel
from service.model.report import Report
from service.numerics.arrays import Array
from service.rows.passes import LocalPasses, Passes
from service.tabular.schema import fold_name
from service.tabular.table import Table
from service.training.request import FitRequest, request_of
from service.training.table_dates import date_feature, groups_since, latest_rows
from service.training.wild_endings import wild_endings

_NOT_OF_THE_MODEL = {"name", "dataset", "promote", "validation"}
_CHOOSE_ROWS = {"where", "window", "step", "aggregate", "time"}
# A window that has moved on may well be shorter than the first table was.
_LEAST_SHARE_OF_ROWS, _LEAST_SHARE_OF_LATER_ROWS = 0.25, 0.1
_MOST_WILD_SERIES = 0.1
# In standard errors of Fisher's z.
_EVIDENCE = 2.5
_OTHER_UNIT = 20
_LEAST_SHARE_OF_GROUPS = 0.5
_LIKE_SPREAD, _FEWEST_AT_A_LEVEL = 4, 5


def check_same_target(request: FitRequest, target: str, live_target: str | None) -> None:
    """Callers of a name expect one quantity, so another needs `promote` said outright."""
    if request.promote is None and live_target is not None and fold_name(live_target) != fold_name(target):
        raise Invalid(
            "target_changed",
            f"The live version of {quoted(request.name)} predicts {quoted(live_target)}, and this fit would predict "
            f"{quoted(target)}. Use another `name`, or set `promote` to true or false.",
        )


@dataclass(frozen=True)
class Succession:
    """A new version, and the live one that it would replace."""

    new: FittedModel
    live: FittedModel | None
    """None if it cannot be read."""
    table: Table | None = None
    """The rows of a fit, as it read them. An update has none."""
    passes: Passes = field(default_factory=LocalPasses)

    def held_back(self, way_out: str) -> Notice | None:
        """The warning that says why the new version must not go live."""
        reason = next(self._reasons(), None)
        message = f"This version did not replace the live one: {reason}. Move the alias, or {way_out}."
        return Notice("not_promoted", message) if reason else None

    def _reasons(self) -> Iterator[str]:
        new, live = self.new, self.live
        if live and fold_name(live.target.name) != fold_name(new.target.name):
            live = None
        if live:
            yield from self._wild_ending(live)
        # An update only adds rows, and on its way to a new slope it may well explain nothing for a while.
        if self.table is None:
            return
        changed = self._changed_fields(live, self.table) if live and live.request else None
        if live and not _CHOOSE_ROWS & (changed or set()):
            yield from _less_data(new, live, self.table)
        if live and changed == set():
            yield from _other_target(new, live)
            yield from _fewer_groups(new, live, self.table, self.passes)
            if _distinct_inputs(new) == 1 < _distinct_inputs(live):
                yield "none of its features varies any more, so they explain nothing"
            if not _has_shifted(new, self.table):  # A large step hides what the features explain.
                yield from _explains_less(new, live)
        yield from _of_the_fit(new, is_repeat=changed == set())

    def _changed_fields(self, live: FittedModel, table: Table) -> set[str]:
        """In what the request differs: as it was written or, if that differs less, with its defaults spelled out."""
        models = self.new, live
        written = (FitRequest.model_validate(m.request).model_dump() | {"formula": m.report.formula} for m in models)
        spelled = (request_of(model, table.info).model_dump() for model in models)
        return min(_differences(*written), _differences(*spelled), key=len)

    def _wild_ending(self, live: FittedModel) -> Iterator[str]:
        if (wild := wild_endings(self.new, self.table)) is None:
            return
        # An ending that is live already was accepted.
        before = wild_endings(live, None)
        accepted = before.share if before else live.last_date.wild_share if live.last_date else 0
        if wild.share - accepted >= _MOST_WILD_SERIES:
            yield wild.description


def _differences(first: dict[str, Any], second: dict[str, Any]) -> set[str]:
    return {name for name, value in first.items() if value != second[name]} - _NOT_OF_THE_MODEL


def _of_the_fit(model: FittedModel, is_repeat: bool) -> Iterator[str]:
    """What the report alone shows. Later rows, or a weak signal, often give a sound refit a held-out R² below zero."""
    report, request = model.report, FitRequest.model_validate(model.request)
    train, test, comparison = report.metrics.train, report.metrics.test, report.comparison
    if comparison and not comparison.better:
        yield f"its held-out {comparison.metric} is {comparison.candidate:.6g}, against {comparison.live:.6g}"
    if train and train.df_residual == 0:
        yield "it has no more rows than terms"
    if test and test.r2 is not None and test.r2 < 0 and not is_repeat and (request.validation or not comparison):
        yield f"its held-out R² is {test.r2:.3g}, which is worse than predicting the mean"
    if test is None and any(notice.code == "not_estimable" for notice in report.warnings):
        yield "its training rows determine none of the held-out ones"


def _less_data(new: FittedModel, live: FittedModel, table: Table) -> Iterator[str]:
    ours, theirs, ends_later = _end_of(new, table), _end_of(live, table), False
    if ours and theirs and fold_name(ours[0].name) == fold_name(theirs[0].name) and ours[0].type == theirs[0].type:
        (time, last, _), (_, live_last, slack) = ours, theirs
        ends_later = last > live_last + slack
        if last < live_last - slack:
            ends = (str(time.show(end)).removesuffix(".0") for end in (last, live_last))
            yield "it ends earlier: its {} runs to {}, against {}".format(quoted(time.name), *ends)
    if (train := new.report.metrics.train) and (before := live.report.metrics.train):
        rows, live_rows = _rows(new.report, train.rows), _rows(live.report, before.rows)
        if rows < live_rows * (_LEAST_SHARE_OF_LATER_ROWS if ends_later else _LEAST_SHARE_OF_ROWS):
            dropped = f" ({count:,} more lack a value)" if (count := new.report.rows_dropped) else ""
            yield f"it rests on {rows:,} rows{dropped}, against {live_rows:,}"


def _rows(report: Report, trained: int) -> int:
    return trained + (report.metrics.test.rows if report.metrics.test and report.fitted_on == "training_rows" else 0)


def _end_of(model: FittedModel, table: Table) -> tuple[Feature, float, float] | None:
    """A model's time, its last value, and by how much that may differ in a sound table."""
    if timeline := model.estimator.kept_timeline:
        return model.schema.columns[-2], timeline.latest.max(), 0
    if (date := model.last_date) is None:
        return None
    # Dates in no order may be birthdays, whose latest is a matter of chance.
    return date_feature(table, date.column), date.last, 0 if date.is_ordered else (date.last - date.first) / 10


def _fewer_groups(new: FittedModel, live: FittedModel, table: Table, passes: Passes) -> Iterator[str]:
    """An export that lost most of its groups, or their latest rows. A shorter window may well have fewer."""
    ours, theirs, window = len(new.groups), len(live.groups), 1.0
    if (timeline := new.estimator.kept_timeline) and (before := live.estimator.kept_timeline):
        ours, theirs = (int(np.count_nonzero(each.latest >= before.latest.max())) for each in (timeline, before))
    elif (dates := new.last_date) and (earlier := live.last_date) and earlier.first < earlier.last:
        window = min((dates.last - dates.first) / (earlier.last - earlier.first), 1)
        if (recent := earlier.recent_groups) and fold_name(dates.column) == fold_name(earlier.column):
            current = groups_since(dates.column, earlier.recent, new, table, passes)
            # Where groups come and go, how many are current is a matter of chance.
            chance = _EVIDENCE * math.sqrt(2 * recent * max(1 - recent / theirs, 0))
            if current < recent - chance and current / recent < ours / theirs:
                ours, theirs = current, recent
    if ours < _LEAST_SHARE_OF_GROUPS * window * theirs:
        yield f"it has current rows for {ours:,} of the groups, against {theirs:,}"


def _other_target(model: FittedModel, live_model: FittedModel) -> Iterator[str]:
    """A target that is stuck, or in another unit. A shifted level keeps its spread, and a few outliers most errors."""
    new, live = model.target, live_model.target
    if new.minimum is None or new.maximum is None or live.minimum is None or live.maximum is None:
        return
    ours, theirs = new.maximum - new.minimum, live.maximum - live.minimum
    moved = new.minimum > live.maximum or new.maximum < live.minimum
    # Ranges that hold zero overlap in any unit.
    if (train := model.report.metrics.train) and (before := live_model.report.metrics.train):
        errors = (train.mae, before.mae) if train.mae and before.mae else (train.rmse, before.rmse)
        moved = moved or not _are_alike(errors[0] or 0, errors[1] or 0, _OTHER_UNIT)
    if theirs and (not ours or (moved and not _are_alike(ours, theirs, _OTHER_UNIT))):
        ranges = (f"{target.minimum:.6g} to {target.maximum:.6g}" for target in (new, live))
        yield "its {} runs from {}, against {}".format(quoted(new.name), *ranges)


def _are_alike(first: float, second: float, factor: float) -> bool:
    return max(first, second) <= factor * min(first, second)


def _has_shifted(model: FittedModel, table: Table) -> bool:
    """Whether one step in time, between rows of a like spread, is most of the target's variation."""
    rows = None if model.estimator.kept_timeline else latest_rows(model, table)
    if rows is None or (count := len(rows.targets)) < 2 * _FEWEST_AT_A_LEVEL:
        return False
    centred, cuts = rows.targets - rows.targets.mean(), np.arange(_FEWEST_AT_A_LEVEL, count - _FEWEST_AT_A_LEVEL + 1)
    between = centred.cumsum()[cuts - 1] ** 2 * count / (cuts * (count - cuts))
    early, late = np.split(centred, [cuts[between.argmax()]])
    return bool(between.max() > centred @ centred / 2 and _are_alike(early.std(), late.std(), _LIKE_SPREAD))


def _distinct_inputs(model: FittedModel) -> float:
    """At most how many of the training rows differ in their features."""
    return math.prod(
        1.0 if each.minimum is not None and each.minimum == each.maximum else float(len(each.labels)) or math.inf
        for each in model.schema.inputs
    )


class _Explained(NamedTuple):
    """The share of the target's variation that a fit explains, on average within its groups."""

    share: float
    freedom: float
    noise: float | None
    """The mean squared error, where the share is an R²."""


def _explains_less(new: FittedModel, live: FittedModel) -> Iterator[str]:
    """A shifted level or more noise lowers R² too, but leaves the variance that the features explain as it was."""
    if (ours := _explained(new)) is None or (theirs := _explained(live)) is None or not theirs.share:
        return
    fall = math.atanh(math.sqrt(theirs.share)) - math.atanh(math.sqrt(ours.share))
    kept = signal = ours.share / theirs.share
    if ours.noise and theirs.noise:
        signal *= ours.noise / theirs.noise * (1 - theirs.share) / (1 - ours.share)
    much_noisier = 1 - ours.share > 5 * (1 - theirs.share)
    far_less = kept < 0.05 or (kept < 0.25 and signal < 0.15) or (kept < 0.5 and signal < 0.5 and much_noisier)
    if far_less and fall > _EVIDENCE * math.sqrt(1 / ours.freedom + 1 / theirs.freedom):
        yield f"it explains {ours.share:.0%} of the target's variation, against {theirs.share:.0%}"


def _explained(model: FittedModel) -> _Explained | None:
    if (train := model.results.metrics.get("train")) is None or (whole := model.report.metrics.train) is None:
        return None
    rows, noise = np.nan_to_num(train["rows"]), None
    with np.errstate(all="ignore"):
        if "null_deviance" in train:
            left = train["deviance"] / train["null_deviance"]
        elif matrix := whole.confusion_matrix:  # What Cohen's kappa leaves, or else a share of the entropy.
            counts = np.array(matrix.counts) / np.sum(matrix.counts)
            shares = counts.sum(axis=1)
            entropy = -np.nansum(shares * np.log(shares))
            kappa = (1 - counts.trace()) / (1 - shares @ counts.sum(axis=0))
            left = np.full(len(rows), kappa if whole.log_loss is None else whole.log_loss / entropy)
        elif "r2" not in train and (timeline := model.estimator.kept_timeline):
            left, noise = train.get("mse", np.nan) / _variances(timeline), whole.mse
        else:  # The mean of k neighbours adds a kth to the noise. Tied rows are all neighbours.
            neighbours = np.maximum(model.report.options.get("k", math.inf), rows / _distinct_inputs(model))
            noise, left = whole.mse, (1 - train.get("r2", rows * np.nan)) / (1 + 1 / neighbours)
        freedom = np.fmin(train.get("df_residual", rows), rows - 1)
        left = np.where(np.isfinite(left), left * (rows - 1) / freedom, 1)
    if not (fitted := freedom > 0).any():
        return None
    share = 1 - float(np.average(left[fitted], weights=freedom[fitted]))
    return _Explained(min(max(share, 0), 1 - 1e-12), float(freedom[fitted].sum()), noise)


def _variances(timeline: Timeline) -> Array:
    known = ~np.isnan(timeline.target)
    series, values, count = timeline.series[known], timeline.target[known], len(timeline.stops)
    rows = np.bincount(series, minlength=count)
    centred = values - (np.bincount(series, values, count) / rows)[series]
    return np.asarray(np.bincount(series, centred**2, count) / rows)
