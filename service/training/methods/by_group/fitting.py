"""Takes a table's rows into the groups' fits. A first fit is an update of nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice
from service.evaluation.splits import ALL_ROWS, Round
from service.features.encoder import Encoder
from service.features.spec import ModelSpec
from service.model.estimators.by_group.stack import Stack, own_terms, with_every_level
from service.model.fitted import FittedModel, UpdateState
from service.model.groups import Groups
from service.numerics.arrays import Array
from service.numerics.distinct import distinct
from service.numerics.families import Family
from service.numerics.losses import LOG_LOSS, MAE, RMSE, deviance
from service.numerics.solvers.robust import PSI
from service.rows.grouping import Grouping
from service.rows.passes import Passes
from service.rows.selection import Selection, no_rows
from service.tabular.table import Partition, Table
from service.training.fit_warnings import about_skipped
from service.training.methods.base import Fit
from service.training.methods.by_group.batches import Batches
from service.training.methods.by_group.families import FamilyFits
from service.training.methods.by_group.fills_and_knots import with_own_constants
from service.training.methods.by_group.group_fits import GroupFits
from service.training.methods.by_group.least_squares import Solved, least_squares_results, residual_squares, solve_stack
from service.training.methods.by_group.members import AloneFits, Members
from service.training.methods.by_group.pooled import Pooled, shared_spread
from service.training.methods.by_group.robust import robust_fits
from service.training.methods.by_group.sandwich import with_hc3
from service.training.methods.by_group.stacking import is_ordinary, uses_stack
from service.training.methods.by_group.tally import GroupRows, Tally
from service.training.methods.regression.column_stats import number_levels, shortened
from service.training.methods.regression.preparation import with_feature_levels
from service.training.resolve import Plan
from service.training.update_guards import name_hashes


@dataclass(frozen=True)
class Learning:
    """One intake of rows by the fits of all groups. The plan's own schema has no keys."""

    plan: Plan
    grouping: Grouping
    selection: Selection
    table: Table
    passes: Passes
    rows: Round = ALL_ROWS
    before: FittedModel | None = None
    forgetting: float = 1.0

    def run(self, check: Callable[[Array], None] | None = None) -> Fit:
        """The fit of all groups. `check` sees the table's fingerprint before any is made."""
        plan, selection, groups = self._with_levels(), self.selection.where(*self.rows.training), self.grouping.groups
        stacks = uses_stack(plan, len(groups), self.before)
        spec = with_every_level(plan.spec) if stacks else replace(plan.spec, variables=(), effects=())
        encoder = Encoder(plan.schema, replace(spec, centred_products=False))
        family = plan.solver.family(plan.options)
        rows = GroupRows(selection, self.grouping.finder, encoder, family is not None)
        splines = [] if plan.request.pool else encoder.spec.learners
        fits = GroupFits.empty(encoder, len(groups), plan.request.missing == "impute", splines)
        if is_ordinary(plan):
            fits.chosen = {"standard_errors": "classical"}
        if self.before:
            fits.take_over(self.before, encoder, self.grouping.places)
        old, lacking = fits.stacked.copy(), np.zeros(len(groups), bool)
        old[list(fits.members)] = True
        if stacks:
            rows, lacking = with_own_constants(rows, fits, old, self.table, self.passes)
        tally = self._tally(rows)
        found = _fingerprint(tally, encoder, groups)
        if check:
            check(found)

        touched, counts, places = tally.sums.rows > 0, tally.sums.rows.copy(), self.grouping.places
        if self.before:
            earlier = replace(self.before.results, metrics={"train": self.before.results.metrics["train"]})
            fits.results.append((np.where(touched[places], -1, places), earlier))
            counts[places] += np.nan_to_num(earlier.metrics["train"]["rows"])
        fits.forget(touched)
        for group in np.flatnonzero(~touched & ~old).tolist():
            fits.failures.setdefault(group, Notice(no_rows().code, no_rows().detail))
        allowed = touched & ~tally.faulty & ~lacking & (fits.stacked | ~old)
        past = self._add_sums(fits, tally, old)
        pooled = Pooled(plan, encoder, fits.stack, fits.ranges) if plan.request.pool else None
        if pooled:
            self._pool(fits, pooled, past, rows, touched, counts, old)
        elif stacks and family:
            self._fit_family(fits, family, rows, allowed)
        elif stacks:
            self._solve_stack(fits, past, rows, allowed, touched, counts, old)
        fitter = AloneFits(self.plan, self.grouping.finder, self.rows, self.forgetting, partial(self._earlier, old))
        members = fitter.run(np.flatnonzero(touched & ~fits.stacked), tally.sums.rows, self.table, self.passes)
        self._take_members(fits, members, old)
        fit = fits.finished(plan, encoder.spec if stacks else plan.spec, groups)
        return replace(
            pooled.described(fit) if pooled else fit,
            loss=fits.loss or members.loss or RMSE,
            notices=list(about_skipped(selection, tally.skipped, self.grouping.gappy)),
            rows_dropped=tally.skipped.missing,
            update_state=UpdateState(fingerprints=found[None]) if plan.solver.update else None,
        )

    def _tally(self, rows: GroupRows) -> Tally:
        tally = rows.tally(self.table, self.passes)
        if not tally.sums.rows.any():
            raise no_rows()
        if self.plan.request.pool and tally.faulty.any():
            # All groups make one fit, which is refused at the first such row.
            list(self.passes.map(replace(rows.selection, encoder=rows.encoder).read, self.table.partitions))
        return tally

    def _with_levels(self) -> Plan:
        """The plan with every level that any group has."""
        plan, spec = self.plan, with_feature_levels(self.plan.spec, self.plan.schema)
        variables = list(spec.variables)
        for index, variable in enumerate(variables):
            if variable.categorical and not variable.levels:
                encoder = Encoder(plan.schema, ModelSpec((variable,), (), spec.response))
                found = list(self.passes.map(partial(_derived_levels, self.selection, encoder), self.table.partitions))
                found.append(np.array(self.before.spec.variables[index].levels if self.before else (), np.float64))
                levels = number_levels(variable.name, distinct(np.concatenate(found)), plan.limits.max_levels)
                if not levels:
                    raise no_rows()
                variables[index] = variable._replace(levels=levels)
        return replace(plan, spec=replace(spec, variables=tuple(variables)))

    def _add_sums(self, fits: GroupFits, tally: Tally, old: Array) -> Stack:
        """Adds the new rows' sums to the old, and gives the stack as it was. `old` marks the groups with a fit."""
        past, features = fits.stack, fits.ranges.shape[1]
        share = np.where(tally.sums.rows > 0, self.forgetting, 1.0)
        for ends, theirs, farther in zip(fits.ranges, tally.ranges[:, :features], (np.fmin, np.fmax), strict=True):
            farther(ends, theirs, out=ends)
        centres = shortened(tally.totals / tally.sums.rows, np.diff(tally.ranges[:, features:], axis=0)[0])
        sums = tally.sums
        if self.before:
            sums = past.sums.discounted(share)
            sums.add(slice(None), tally.sums)
        fits.stack = replace(
            past,
            sums=sums,
            log_weights=np.where(old & (share != 1), np.nan, past.log_weights + tally.log_weights),
            seen=past.seen | tally.seen,
            # An offset with gaps has none. Its group is fitted alone, once they are filled.
            centres=np.where(old | ~np.isfinite(centres), past.centres, centres),
        )
        return past

    def _solve_stack(
        self, fits: GroupFits, past: Stack, rows: GroupRows, allowed: Array, touched: Array, counts: Array, old: Array
    ) -> None:
        """Fits those of the `allowed` groups whose sums keep their digits: by least squares, or from there robustly."""
        encoder, effects, options = rows.encoder, self.plan.spec.effects, self.plan.options
        is_hc3 = getattr(options, "is_sandwich", False)
        if is_hc3 and self.before:  # An update has no such errors, which each group then says for itself.
            fits.stacked &= ~touched
            return
        solved = solve_stack(fits.stack, encoder, self.plan, fits.ranges)
        stack, usual = solved.stack, solved.usual & allowed
        if psi := PSI.get(self.plan.solver.name):
            psi, batches = replace(psi, tuning=options.tuning or psi.tuning), self._batches(solved, rows)
            stack, usual = robust_fits(batches, psi, options.tolerance, usual)
            fits.chosen, fits.loss = {"tuning": psi.tuning}, MAE
        fits.stacked = np.where(touched, usual, fits.stacked)
        squares, absolute, reach = rows.residuals(stack, self.table, self.passes)
        if self.before:
            squares += self.forgetting * residual_squares(past, stack)
        stack = fits.stack = replace(
            stack,
            rss=np.where(usual, squares, past.rss * fits.stacked),
            reach=np.where(usual, np.maximum(reach, past.reach), past.reach),
        )
        if is_hc3:
            stack, usual, fits.spreads = with_hc3(self._batches(solved._replace(stack=stack), rows), usual)
            fits.stack, fits.stacked = stack, usual
        own, absolute = own_terms(encoder.spec, effects, stack.seen), np.where(old, np.nan, absolute)
        results = least_squares_results(stack, encoder, own, solved.factors, fits.ranges, counts, absolute)
        fits.results.append((np.where(usual, np.arange(len(usual)), -1), results))

    def _fit_family(self, fits: GroupFits, family: Family, rows: GroupRows, allowed: Array) -> None:
        """Fits by their likelihood those of the `allowed` groups for which that settles soon."""
        solved = solve_stack(fits.stack, rows.encoder, self.plan, fits.ranges)
        fitter = FamilyFits(self.plan, family, self._batches(solved, rows))
        stack, fits.stacked, results = fitter.run(allowed & solved.usual, fits.ranges)
        if results is None:
            return
        if len(stack.directions):
            stack = replace(stack, reach=rows.residuals(stack, self.table, self.passes)[2] * fits.stacked)
        fits.stack, fits.family = stack, stack.family_of(family, int(fits.stacked.argmax()))
        fits.loss = LOG_LOSS if self.plan.schema.target.levels else deviance(fits.family)
        fits.results.append((np.where(fits.stacked, np.arange(len(allowed)), -1), results))

    def _pool(
        self, fits: GroupFits, pooled: Pooled, past: Stack, rows: GroupRows, touched: Array, counts: Array, old: Array
    ) -> None:
        """Fits every group anew, as each moves with the common fit."""
        squares, absolute, _ = rows.residuals(pooled.stack, self.table, self.passes)
        if self.before:
            squares += np.where(touched, self.forgetting, 1) * residual_squares(past, pooled.stack)
        else:  # An update has no old rows to look at, and keeps it.
            fits.shared_spread = shared_spread(pooled.stack, rows, self.table, self.passes)
        fits.stack, fits.stacked, fits.common = replace(pooled.stack, rss=squares), pooled.fitted, pooled.common
        results = pooled.results(fits.stack, counts, np.where(old, np.nan, absolute))
        fits.results = [(np.where(fits.stacked, np.arange(len(old)), -1), results)]

    def _batches(self, solved: Solved, rows: GroupRows) -> Batches:
        return Batches(solved, rows, self.table, self.passes)

    def _earlier(self, old: Array, group: int) -> FittedModel | None:
        return self.before.alone(int(self.grouping.places.searchsorted(group))) if self.before and old[group] else None

    def _take_members(self, fits: GroupFits, members: Members, old: Array) -> None:
        for group, notice in members.failures.items():
            if old[group]:
                raise Invalid(notice.code, f"Where {self.grouping.groups.describe(group)}: {notice.message}")
        fits.members |= members.models
        fits.failures |= members.failures
        fits.results += members.results
        fits.intervals |= members.intervals
        if members.models:
            groups, figures = np.array(list(members.models)), np.stack(list(members.features.values()), axis=-1)
            fits.ranges[..., groups], fits.fills[:, groups] = figures[:2], np.nan_to_num(figures[2, : len(fits.fills)])
        # A group without a fit starts afresh with the next rows that it gets.
        failed, stack = list(fits.failures), fits.stack
        for array in (*stack.sums, stack.log_weights, stack.seen, stack.centres, stack.reach):
            array[..., failed] = 0
        fits.ranges[..., failed] = np.nan


def _fingerprint(tally: Tally, encoder: Encoder, groups: Groups) -> Array:
    """The fingerprint of a table, as a regression takes it, with each group's sums mixed by its key."""
    sums, mix = tally.sums, np.zeros(len(groups))
    for at, (feature, values) in enumerate(zip(groups.features, groups.keys.values, strict=True)):
        mix += np.sin(at + (name_hashes(feature.levels)[values.astype(int)] * 1e3 if feature.levels else values))
    totals = np.nan_to_num(sums.means) * sums.weight
    mixed = np.append(name_hashes(encoder.spec.names[1:]), 1) @ totals + sums.weight
    return np.nan_to_num([sums.rows.sum(), sums.squares(centred=False)[-1].sum(), totals[-1].sum(), mixed @ mix])


def _derived_levels(selection: Selection, encoder: Encoder, partition: Partition) -> Array:
    picked, sources = selection.read(partition), encoder.spec.columns()
    gaps = np.isnan([picked.columns[encoder.schema.places[name]] for name in sources]).any(axis=0)
    picked = picked.take(np.flatnonzero(~gaps))
    return distinct(encoder.variables(picked.columns, len(picked.y)).values[0]) if len(picked.y) else picked.y
