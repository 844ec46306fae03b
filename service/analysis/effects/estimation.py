"""Sums some quantities over rows, cell by cell in one pass, and gives each its error by the delta method."""

import operator
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from service.analysis.effects.averaged import Averaged, Key, cells, rule_over, values_at
from service.analysis.effects.features import FeatureEffects
from service.analysis.effects.means import Cell, Means, Sums
from service.analysis.effects.privacy import check_coarse
from service.analysis.effects.report import Effect, Effects, FeaturesQuery, ScenarioRequest
from service.analysis.effects.scenarios import Scenarios
from service.errors import Invalid, Notice, quoted
from service.features.faults import refuse_first
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.results import nullable
from service.monitoring.figures import FEWEST_ROWS
from service.numerics.arrays import Array
from service.numerics.inference import critical_values, p_values
from service.rows.chosen import chosen_rows
from service.rows.passes import Passes, merged
from service.rows.selection import Picked
from service.serving.choosing import GroupQuery, choose_groups, withheld_groups
from service.tabular.reading.conform import conform
from service.tabular.schema import match_names
from service.tabular.table import Partition, Table

# A cell takes about a millisecond, and its gradients are held until the pass ends.
_MOST_CELLS, _MOST_ITEMS, _MOST_GRADIENT_ENTRIES = 5_000, 50_000, 1 << 24
_MOST_WARNINGS = 20
# From so many, most of the work is Python's, and threads only get in each other's way.
_MANY_GROUPS = 50
_FIGURES = ("estimate", "std_error", "lower", "upper", "p_value")


class _Tally(NamedTuple):
    """What one cell's rows came to under one group's fit."""

    rows: int
    weight: float
    """The rows, each as much as it counts."""
    sums: Sums
    outside: int
    """The rows with a value beyond the range that the fit saw."""

    def plus(self, other: "_Tally") -> "_Tally":
        return _Tally(*map(operator.add, self, other))


@dataclass
class _Found:
    """What some partitions came to."""

    tallies: dict[Key, _Tally]
    """By the values of `by`, the model's group and, if that is a new one, its keys."""
    dropped: int


def effects(
    model: FittedModel,
    table: Table,
    request: FeaturesQuery | ScenarioRequest,
    keys: GroupQuery,
    passes: Passes,
    limits: Limits,
) -> Effects:
    """`table` is the request's dataset as it is stored, or else the model's own. `keys` choose among its groups."""
    given = [name.removeprefix("x.") for name in keys]
    for name in set(given).difference(match_names([key.name for key in model.groups.features], given)):
        raise Invalid("invalid_request", f"Parameter {quoted(name)} is unknown.")
    quantities = (
        Scenarios(model, request) if isinstance(request, ScenarioRequest) else FeatureEffects(model, request.feature)
    )
    with_target = quantities.reads_target or request.dataset is None or not model.schema.features
    table = conform(table, model.expected(), limits) if request.dataset else table
    with (
        np.errstate(all="ignore"),
        chosen_rows(rule_over(model, table, request, with_target, passes), table, passes) as table,
    ):
        rows = Averaged.of(model, table, request, with_target, passes, limits)
        if not keys.sees_rows:
            check_coarse(rows, quantities.reads_target, passes)
        return _Estimation(model, quantities, rows, request, keys).answer(passes)


class _Estimation:
    """One request's way over its rows."""

    def __init__(
        self,
        model: FittedModel,
        quantities: Scenarios | FeatureEffects,
        rows: Averaged,
        request: FeaturesQuery | ScenarioRequest,
        keys: GroupQuery,
    ) -> None:
        self._model, self._quantities, self._rows, self._request = model, quantities, rows, request
        self._read, self._means, self._fewest = (
            rows.reader(),
            cache(partial(Means, model)),
            1 if keys.sees_rows else FEWEST_ROWS,
        )
        # By group, and last for a row of none.
        self._wanted = np.append(choose_groups(model, keys) | (withheld_groups(model, keys) & (not keys)), not keys)
        self._served = np.append(
            ~model.groups.failed(np.arange(len(model.groups))) & ~withheld_groups(model, keys), model.groups.takes_new
        )
        size = max(len(quantities.labels), 1)
        self._most_cells = min(_MOST_CELLS, _MOST_ITEMS // size, _MOST_GRADIENT_ENTRIES // (size * model.encoder.width))

    def answer(self, passes: Passes) -> Effects:
        threaded = len(self._model.groups) < _MANY_GROUPS
        found = merged(passes.map(self._of_partition, self._rows.table.partitions, threaded), self._merge)
        if found is None or not found.tallies:
            detail = (
                "No row is left to average over: each fails `where`, lacks a value, or is of a group without a fit."
            )
            raise Invalid("no_usable_rows", detail)
        by_key, at = defaultdict[Key, list[tuple[Means, _Tally]]](list), len(self._rows.by)
        for key, tally in sorted(found.tallies.items()):
            by_key[key[:at]].append((self._means(int(key[at])), tally))
        shown = [key for key, parts in by_key.items() if sum(tally.rows for _, tally in parts) >= self._fewest]
        if not shown:
            raise Invalid("forbidden", f"A figure of fewer than {FEWEST_ROWS} rows needs the scope `rows`.")
        items, faults = list[Effect](), list[Notice]()
        for key, group in zip(shown, self._rows.shown(shown), strict=True):
            items += self._items(by_key[key], group or None)
            faults += [
                self._about(means, *fault) for means, tally in by_key[key] for fault in tally.sums.faults.items()
            ]
        if faults and isinstance(self._quantities, Scenarios) and all(item.estimate is None for item in items):
            raise Invalid(faults[0].code, faults[0].message)
        counted = [part for key in shown for part in by_key[key]]
        remarks = {
            "rows_dropped": (found.dropped, "do not count: a value is missing, or their group has no fit"),
            "extrapolation": (sum(t.outside for _, t in counted), "have a value outside the training range"),
            "new_group": (sum(t.rows for m, t in counted if m.group < 0), "are of new groups, and get the common fit"),
        }
        warnings = self._quantities.warnings + list(dict.fromkeys(faults))[:_MOST_WARNINGS]
        warnings += [Notice(code, f"{rows:,} of the rows {what}.") for code, (rows, what) in remarks.items() if rows]
        return Effects(items=items, rows_dropped=found.dropped, withheld=len(by_key) - len(shown), warnings=warnings)

    def _of_partition(self, partition: Partition) -> _Found:
        model, (picked, wanted) = self._model, self._read(partition)
        keys = picked.columns[len(model.schema.inputs) :]
        groups, _ = model.groups.route(np.reshape(keys, (len(keys), len(picked.y))))
        asked = self._wanted[groups]
        wanted -= int(np.count_nonzero(~asked))
        if not (kept := asked & self._served[groups]).all():
            picked, groups = picked.take(np.flatnonzero(kept)), groups[kept]
        columns = [*self._rows.keys(partition, picked), groups]
        if (groups < 0).any():
            # Each new group strays from the common fit in its own way, though the model cannot tell them apart.
            stored = partition.read([self._rows.table.info.column(key.name).name for key in model.groups.features])
            columns += values_at(stored, partition, picked)
        if len(groups) and len(columns) == 1 and not np.ptp(groups):
            return _Found({(groups.item(0),): self._tally(groups.item(0), picked)}, wanted - len(groups))
        order, ends = cells(columns, len(groups))
        self._check_size(len(ends) - 1)
        tallies, at = {}, len(self._rows.by)
        for rows in np.split(order, ends[1:])[:-1]:
            key = tuple(column.item(rows[0]) for column in columns)
            tallies[key if key[at] < 0 else key[: at + 1]] = self._tally(key[at], picked.take(rows))
        return _Found(tallies, wanted - len(groups))

    def _tally(self, group: int, picked: Picked) -> _Tally:
        self._check_size(1)
        means, count = self._means(group), len(picked.y)
        columns, faults = means.own_columns(picked.columns)
        refuse_first(faults, picked.place)
        counts = picked.weights if self._request.weighted and picked.weights is not None else np.ones(count)
        sums = self._quantities(means, Cell(columns, counts, picked.y, picked.weights))
        for quantity in np.flatnonzero(~np.isfinite(sums.values).all(axis=1)).tolist():
            sums.faults.setdefault(quantity, Notice("out_of_range", "the answer overflows."))
        return _Tally(count, counts.sum(), sums, self._count_outside(group, picked))

    def _count_outside(self, group: int, picked: Picked) -> int:
        if self._request.dataset is None:
            return 0
        outside = np.zeros(len(picked.y), bool)
        ranges = zip(self._model.schema.inputs, picked.columns, *self._model.extent.ranges[..., group], strict=False)
        for feature, column, low, high in ranges:
            if feature.name not in self._quantities.replaced:
                outside |= (column < low) | (column > high)
        return int(np.count_nonzero(outside))

    def _merge(self, ours: _Found, theirs: _Found) -> _Found:
        for key, tally in theirs.tallies.items():
            ours.tallies[key] = ours.tallies[key].plus(tally) if key in ours.tallies else tally
        self._check_size(len(ours.tallies))
        return _Found(ours.tallies, ours.dropped + theirs.dropped)

    def _check_size(self, count: int) -> None:
        if count > self._most_cells:
            raise Invalid(
                "too_many_groups",
                f"These effects can be given for up to {self._most_cells:,} combinations of `by` and the model's "
                "groups. Narrow them by `where`, by a group's keys in the query, or by `feature`.",
            )

    def _items(self, parts: list[tuple[Means, _Tally]], group: dict[str, object] | None) -> list[Effect]:
        """Those of one value of `by`, whose rows may be of several of the model's groups."""
        is_total = isinstance(self._request, ScenarioRequest) and self._request.sum
        count, rows = 1 if is_total else sum(tally.weight for _, tally in parts), sum(tally.rows for _, tally in parts)
        estimates = np.sum([tally.sums.values for _, tally in parts], axis=0) / count
        estimates[[quantity for _, tally in parts for quantity in tally.sums.faults]] = np.nan
        variance, df = self._variance(parts)
        # A smooth that was shrunk away has no variance, which is not certainty.
        errors = np.where(np.isnan(estimates) | (variance == 0)[:, None], np.nan, np.sqrt(variance)[:, None] / count)
        radius = critical_values(self._request.level, df)[:, None] * errors
        lower, upper, statistics = estimates - radius, estimates + radius, estimates / errors
        if self._quantities.is_lognormal:
            # Such a sum is skewed, so it is its logarithm that is taken to be normal.
            taken = sum(tally.sums.taken for _, tally in parts) / count
            level = estimates + taken
            lower, upper = (level * np.exp(side * radius / level) - taken for side in (-1, 1))
            statistics = np.log(level / taken) * level / errors if taken > 0 else statistics
        figures = np.array([estimates, errors, lower, upper, p_values(statistics, df[:, None])])
        classes = self._model.classes[-estimates.shape[1] :] or (None,)
        return [
            Effect.model_validate(
                label | dict(zip(_FIGURES, own, strict=True)) | {"label": name, "group": group, "rows": rows}
            )
            for label, by_class in zip(self._quantities.labels, nullable(figures.transpose(1, 2, 0)), strict=True)
            for name, own in zip(classes, by_class, strict=True)
        ]

    def _variance(self, parts: list[tuple[Means, _Tally]]) -> tuple[Array, Array]:
        """Of each quantity's sum over these fits, and its degrees of freedom by Welch and Satterthwaite."""
        variances = np.array(
            [m.variances(t.sums.gradients) + t.sums.noise * min(m.dependence, t.rows) for m, t in parts]
        )
        total, df = variances.sum(axis=0), np.array([[means.df] for means, _ in parts])
        df = 1 / (np.nan_to_num(variances / total) ** 2 / df).sum(axis=0)
        if len(parts) > 1:
            shared = np.array([means.shared(tally.sums.gradients) for means, tally in parts])
            total += (shared.sum(axis=0) ** 2 - (shared**2).sum(axis=0)).sum(axis=1)
        return total if self._quantities.has_errors else np.full(len(total), np.nan), df

    def _about(self, means: Means, quantity: int, fault: Notice) -> Notice:
        label = self._quantities.labels[quantity].get("feature")
        message = f"{f'The effect of {quoted(label)}' if label else 'The scenario'} has no estimate: {fault.message}"
        return Notice(fault.code, message if means.group < 0 else self._model.groups.about(means.group, message))
