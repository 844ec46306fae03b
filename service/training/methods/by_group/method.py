"""The method of a regression with `group_by`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.evaluation.predictions import Predictions
from service.evaluation.splits import ALL_ROWS, Round
from service.evaluation.validate import HeldOut
from service.model.estimators.by_group.estimator import as_grouped
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.model.storage.codec import decode, encode
from service.numerics.arrays import Array
from service.numerics.solvers import least_squares
from service.numerics.solvers.registry import SOLVERS
from service.rows.codes import coded_columns, learn_codings
from service.rows.grouping import GroupFinder, Grouping, KeyReader, find_groups
from service.rows.selection import Selection
from service.tabular.table import Partition
from service.training.methods.base import Fit, Observations
from service.training.methods.by_group.fitting import Learning
from service.training.methods.regression.method import Regression
from service.training.methods.regression.preparation import prepare
from service.training.methods.regression.update import with_new_levels
from service.training.methods.row_wise import RowWise
from service.training.request import FitRequest, solver_options
from service.training.resolve import Plan
from service.training.update_guards import check_forgetting, check_new, following

# With fewer residual degrees of freedom, a group's t intervals are over 15% wider than normal ones.
_THIN_DF = 10
# Fewer than this could not teach each other much.
_FEWEST_THIN_GROUPS = 5


@dataclass(frozen=True)
class ByGroup(RowWise):
    """A fit of the plan for each group, on that group's rows."""

    def selection(self) -> Selection:
        return _requiring_keys(super().selection(), self.grouping)

    def fit(self, rows: Round = ALL_ROWS) -> Fit:
        plan, table = self.plan, rows.marked(self.table)
        if plan.request.pool and plan.spec.learners:
            # A pooled term must mean the same in every group, so knots are learned from all the rows.
            learned = prepare(plan, table, self.passes, rows.training, rows.split).encoder.spec.variables
            variables = (v._replace(expression=w.expression) for v, w in zip(plan.spec.variables, learned, strict=True))
            plan = replace(plan, spec=replace(plan.spec, variables=tuple(variables)))
        return Learning(plan, self.grouping, self.selection(), table, self.passes, rows).run()

    def completed(self, fit: Fit, rows: Round) -> Fit:
        return super().completed(replace(fit, notices=[*fit.notices, *_about_thin_groups(self.plan, fit)]), rows)

    @staticmethod
    def update(model: FittedModel, new: Observations) -> Fit:
        """The groups that the new rows touch change, and new groups come in."""
        plan, table = _plan_for(model, new), new.table
        grouping = find_groups([key.name for key in model.schema.keys], table, new.passes, new.limits, model)
        selection = _requiring_keys(Regression(plan, table, new.passes).selection(), grouping)
        learning = Learning(plan, grouping, selection, table, new.passes, ALL_ROWS, model, new.forgetting)
        fit = learning.run(None if new.force else partial(check_new, model=model))
        assert fit.update_state
        assert fit.update_state.fingerprints is not None
        return following(fit, model, fit.update_state.fingerprints[0])

    def ungrouped(self, rows: Round, fit: Fit) -> Predictions | None:
        """The rows of a group that has no fit are left out, as they may be what spoils one."""
        fitted = np.append(~fit.groups.failed(np.arange(len(fit.groups))), False)
        rows = replace(rows, training=(*rows.training, partial(_in_groups, self.grouping.finder, fitted)))
        with suppress(Invalid):
            return Regression(self.plan, self.table, self.passes).trial(rows).predictions
        return None

    def calibrated(self, fit: Fit, held_out: HeldOut) -> Fit:
        grouped = as_grouped(fit.estimator)
        members, intervals = dict(grouped.members), set(grouped.intervals)
        conformals = held_out.conformal(
            np.flatnonzero(grouped.stacked & ~grouped.stack.offers("prediction", grouped.family)).tolist()
        )
        intervals.update(["prediction"] if conformals else [])
        for group, conformal in held_out.conformal(grouped.members).items():
            member = decode(members[group])
            if isinstance(member.estimator, Linear) and not member.estimator.has_interval("prediction"):
                members[group] = encode(replace(member, conformal=conformal))
                intervals.add("prediction")
        grouped = replace(grouped, members=members, conformals=conformals, intervals=tuple(sorted(intervals)))
        return replace(fit, estimator=grouped)


def _about_thin_groups(plan: Plan, fit: Fit) -> Iterator[Notice]:
    """The warning that many groups have too few rows for an unpenalised fit of their own."""
    spare = fit.results.metrics.get("train", {}).get("df_residual", np.zeros(0))
    thin, fitted = np.count_nonzero(spare < _THIN_DF), np.count_nonzero(spare >= 0)
    if thin >= max(_FEWEST_THIN_GROUPS, fitted / 4):
        pools = type(plan.options) is least_squares.Options
        advice = 'Set `"pool": true`, so that they borrow from each other.' if pools else "Group by something coarser."
        yield Notice(
            "thin_groups",
            f"{thin:,} of {fitted:,} groups have under {_THIN_DF} rows more than terms, so their coefficients may be "
            f"far off, even in sign. {advice}",
        )


def _plan_for(model: FittedModel, new: Observations) -> Plan:
    """The plan that a model was fitted by, with the levels that the new rows bring."""
    request, table = FitRequest.model_validate(model.request), new.table
    solver = SOLVERS[request.solver]
    check_forgetting(solver, new.forgetting)
    features = tuple(
        with_new_levels(feature, table, new.passes, new.limits)._replace(minimum=None, maximum=None, fill=None)
        for feature in model.schema.inputs
    )
    options = solver_options(solver.name, request.options.model_dump())
    variables = tuple(v if model.encoder.is_feature(v) else v._replace(levels=()) for v in model.spec.variables)
    spec = replace(
        model.spec,
        variables=variables,
        effects=as_grouped(model.estimator).effects,
        centred_products=solver.any_basis(options),
    )
    plan = Plan(request, solver, options, replace(model.schema, features=features), spec, new.limits, [])
    # Only a new group needs the columns to cluster by, and without them it is listed as failed.
    with suppress(Invalid):
        clusters, _ = coded_columns(table.info, (), solver, options, table.info.column(model.target.name))
        plan = replace(plan, codings=learn_codings(clusters, (), table, new.passes))
    return plan


def _requiring_keys(selection: Selection, grouping: Grouping) -> Selection:
    return selection.where(partial(_require_keys, grouping.finder.read)) if selection.missing == "error" else selection


def _require_keys(read: KeyReader, partition: Partition) -> Array:
    for name, column in zip(read.columns, read(partition), strict=True):
        if (gaps := np.isnan(column)).any():
            place = f"Data row {partition.first_row + gaps.argmax() + 1}"
            raise Invalid("missing_value", f"{place}: {quoted(name)} is missing. Fill it in, or set `missing` to drop.")
    return np.ones(partition.rows, bool)


def _in_groups(finder: GroupFinder, wanted: Array, partition: Partition) -> Array:
    return wanted.take(finder(partition))
