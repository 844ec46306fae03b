"""Takes a table's rows into the groups' fits. A first fit is an update of nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features.encoder import Encoder
from service.features.spec import ModelSpec
from service.model.fitted import FittedModel
from service.model.groups.alone import group_model
from service.model.groups.estimator import Grouped
from service.model.groups.results import METRICS, describe_key
from service.model.groups.stack import own_terms, with_every_level
from service.numerics.arrays import Array
from service.numerics.grouped import distinct
from service.tabular.table import Partition, Table
from service.training.column_stats import number_levels, shortened
from service.training.groups import batched
from service.training.groups.assembly import assemble
from service.training.groups.keys import Grouping, KeyReader
from service.training.groups.members import AloneFits, Members
from service.training.groups.state import GroupFits
from service.training.groups.tally import GroupRows, Tally
from service.training.passes import Passes
from service.training.preparation import with_feature_levels
from service.training.resolve import Plan
from service.training.selection import Filter, Selection, no_rows
from service.training.update_guards import name_hashes


@dataclass(frozen=True)
class GroupedFit:
    """A plan for each group of a table. The plan's own schema has no keys."""

    plan: Plan
    grouping: Grouping
    table: Table
    passes: Passes
    before: FittedModel | None = None
    forgetting: float = 1.0

    def selection(self) -> Selection:
        selection = Selection.of(self.table.info, self.plan.schema, self.plan.request.missing)
        selection = replace(selection, keys=self.plan.keys)
        return (
            selection.where(partial(_require_keys, self.grouping.finder.read))
            if selection.missing == "error"
            else selection
        )

    def run(
        self,
        filters: Sequence[Filter] = (),
        residuals: dict[int, Array] | None = None,
        check: Callable[[Array], None] | None = None,
    ) -> FittedModel:
        """`residuals` are each group's held-out ones. `check` sees the table's fingerprint before any fit."""
        plan, selection = self._with_levels(), self.selection().where(*filters)
        stacks = self._stacks(plan)
        spec = with_every_level(plan.spec) if stacks else replace(plan.spec, variables=(), effects=())
        encoder = Encoder(plan.schema, replace(spec, centred_products=False))
        rows = GroupRows(selection, self.grouping.finder, encoder, plan.solver.family(plan.options) is not None)
        tally = rows.tally(self.table, self.passes)
        if not tally.sums.count.any():
            raise no_rows()
        found = fingerprint(tally, encoder, self.grouping)
        if check:
            check(found)
        fits = GroupFits.empty(encoder, len(self.grouping.keys), plan.request.missing == "impute")
        if self.before:
            fits.take_over(self.before, encoder, self.grouping.places)
        touched = tally.sums.count > 0
        old = fits.stacked.copy()
        old[list(fits.members)] = True
        alone = touched & ~self._take_in(fits, tally, rows, stacks, old)
        for group in np.flatnonzero(~touched & ~old).tolist():
            fits.failures.setdefault(group, Notice(no_rows().code, no_rows().detail))
        fitter = AloneFits(self.plan, rows, self.forgetting, partial(self._earlier, old), residuals or {})
        members = fitter.run(np.flatnonzero(alone), tally.sums.count, self.table, self.passes)
        self._take_members(fits, members, old)
        shared = encoder.spec if stacks else plan.spec
        return assemble(plan, shared, self.grouping, fits, members, selection, tally.skipped, found)

    def _stacks(self, plan: Plan) -> bool:
        size, terms = len(self.grouping.keys), with_every_level(plan.spec).count_terms()
        stacks = batched.can_stack(plan) and terms <= batched.MOST_STACKED_TERMS
        if self.before and isinstance(grouped := self.before.estimator, Grouped):
            stacks = batched.can_stack(plan) and len(grouped.stack.slopes) == self.before.encoder.width - 1
        if stacks and size * terms**2 > 2_000 * plan.limits.max_groups:
            detail = f"{size:,} groups with {terms:,} terms and levels each are too many (FITLINE_MAX_GROUPS)."
            raise Invalid("too_many_groups", f"{detail} Use fewer of either.")
        return stacks

    def _with_levels(self) -> Plan:
        """With every level that any group has."""
        plan, spec = self.plan, with_feature_levels(self.plan.spec, self.plan.schema)
        variables = list(spec.variables)
        for index, variable in enumerate(variables):
            if variable.categorical and not variable.levels:
                encoder = Encoder(plan.schema, ModelSpec((variable,), (), spec.response))
                found = list(
                    self.passes.map(partial(_derived_levels, self.selection(), encoder), self.table.partitions)
                )
                found.append(np.array(self.before.spec.variables[index].levels if self.before else (), np.float64))
                levels = number_levels(variable.name, distinct(np.concatenate(found)), plan.limits.max_levels)
                if not levels:
                    raise no_rows()
                variables[index] = variable._replace(levels=levels)
        return replace(plan, spec=replace(spec, variables=tuple(variables)))

    def _take_in(self, fits: GroupFits, tally: Tally, rows: GroupRows, stacks: bool, old: Array) -> Array:
        """Adds the new sums to the old, and fits the usual groups from them. It says which those are."""
        past, encoder, touched = fits.stack, rows.encoder, tally.sums.count > 0
        counts = np.nan_to_num(fits.metrics.get("rows", 0)) + tally.sums.count
        share, features = np.where(touched, self.forgetting, 1.0), fits.ranges.shape[1]
        fits.forget_results(touched)
        for ends, theirs, farther in zip(fits.ranges, tally.ranges[:, :features], (np.fmin, np.fmax), strict=True):
            farther(ends, theirs, out=ends)
        centres = shortened(tally.totals / tally.sums.count, np.diff(tally.ranges[:, features:], axis=0)[0])
        stack = fits.stack = replace(
            past,
            sums=past.sums.discounted(share) + tally.sums if self.before else tally.sums,
            log_weights=np.where(old & (share != 1), np.nan, past.log_weights + tally.log_weights),
            seen=past.seen | tally.seen,
            # An offset with gaps has none. Its group is fitted alone, once they are filled.
            centres=np.where(old | ~np.isfinite(centres), past.centres, centres),
        )
        if not stacks:
            return np.zeros_like(touched)
        stack, usual, variances = batched.solve_stack(stack, encoder, self.plan.spec.effects, fits.ranges)
        usual &= touched & ~tally.faulty & (fits.stacked | ~old)
        fits.stacked = np.where(touched, usual, fits.stacked)
        squares, absolute, reach = rows.residuals(stack, self.table, self.passes)
        if self.before:
            squares += share * batched.residual_squares(past, stack)
        stack = fits.stack = replace(
            stack,
            rss=np.where(usual, squares, past.rss * fits.stacked),
            reach=np.where(usual, np.maximum(reach, past.reach), past.reach),
        )
        groups = np.flatnonzero(usual)
        metrics = batched.stack_metrics(stack, encoder, fits.ranges, counts, np.where(old, np.nan, absolute))
        fits.set_metrics(groups, {name: values[groups] for name, values in metrics.items()})
        own, exact = (
            own_terms(encoder.spec, self.plan.spec.effects, stack.seen),
            batched.exact_fits(metrics, encoder, fits.ranges),
        )
        fits.tables.append(batched.stack_coefficients(stack, encoder, own, variances, groups, exact))
        if (stack.df[groups] > 0).any():
            fits.intervals |= {"prediction", "confidence"}
        return usual

    def _earlier(self, old: Array, group: int) -> FittedModel | None:
        if not (self.before and old[group]):
            return None
        return group_model(self.before, int(self.grouping.places.searchsorted(group)))

    def _take_members(self, fits: GroupFits, members: Members, old: Array) -> None:
        for group, notice in members.failures.items():
            if old[group]:
                key = describe_key(self.grouping.features, self.grouping.keys.values[:, group])
                raise Invalid(notice.code, f"Where {key}: {notice.message}")
        fits.members |= members.models
        fits.failures |= members.failures
        fits.tables += members.tables
        fits.intervals |= members.intervals
        if members.models:
            groups, figures = np.array(list(members.models)), np.stack(list(members.features.values()), axis=-1)
            fits.set_metrics(groups, dict(zip(METRICS, np.array(list(members.metrics.values()), float).T, strict=True)))
            fits.ranges[..., groups], fits.fills[:, groups] = figures[:2], np.nan_to_num(figures[2, : len(fits.fills)])
        # A group without a fit starts afresh with the next rows that it gets.
        failed, stack = list(fits.failures), fits.stack
        for array in (*stack.sums.arrays, stack.log_weights, stack.seen, stack.centres, stack.reach):
            array[..., failed] = 0
        fits.ranges[..., failed] = np.nan


def fingerprint(tally: Tally, encoder: Encoder, grouping: Grouping) -> Array:
    """As `update_guards.fingerprint`, with each group's sums mixed by its key."""
    sums, mix = tally.sums, np.zeros(len(grouping.keys))
    for at, (feature, values) in enumerate(zip(grouping.features, grouping.keys.values, strict=True)):
        mix += np.sin(at + (name_hashes(feature.levels)[values.astype(int)] * 1e3 if feature.levels else values))
    totals = np.nan_to_num(sums.means) * sums.weight
    mixed = np.append(name_hashes(encoder.spec.names[1:]), 1) @ totals + sums.weight
    return np.nan_to_num([sums.count.sum(), sums.squares(centred=False)[-1].sum(), totals[-1].sum(), mixed @ mix])


def _require_keys(read: KeyReader, partition: Partition) -> Array:
    for name, column in zip(read.columns, read(partition), strict=True):
        if (gaps := np.isnan(column)).any():
            place = f"Data row {partition.first_row + gaps.argmax() + 1}"
            raise Invalid("missing_value", f"{place}: {quoted(name)} is missing. Fill it in, or set `missing` to drop.")
    return np.ones(partition.rows, bool)


def _derived_levels(selection: Selection, encoder: Encoder, partition: Partition) -> Array:
    picked, sources = selection.read(partition), encoder.spec.columns()
    gaps = np.isnan([picked.columns[encoder.schema.places[name]] for name in sources]).any(axis=0)
    picked = picked.take(np.flatnonzero(~gaps))
    return distinct(encoder.variables(picked.columns, len(picked.y)).values[0]) if len(picked.y) else picked.y
