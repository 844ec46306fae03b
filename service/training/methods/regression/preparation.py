"""Learns the schema and the spec from the training rows, and sets the solver its problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.evaluation.splits import Split
from service.features.encoder import Encoder
from service.features.schema import Feature, InputSchema
from service.features.spec import Component, ModelSpec, SmoothTerms, Variable
from service.features.terms import NONE
from service.features.transforms import Expression
from service.model.report import DroppedFeature
from service.numerics.arrays import Array
from service.numerics.problem import Problem, Spline
from service.numerics.smoothing.search import Structure
from service.numerics.summary import cross_products
from service.rows.passes import Passes
from service.rows.selection import Filter, Selection, Skipped
from service.tabular.table import Partition, Table
from service.training.methods.regression.blocks import EncodedRows
from service.training.methods.regression.column_stats import ColumnStats, feature_stats, number_levels, variable_stats
from service.training.methods.regression.smooths import searched
from service.training.resolve import Plan, check_size

# A weight times the square of a term, summed over the rows, must stay inside float64's 1e±308.
_MOST_DECADES = 95
_MOST_CLASSES = 100
# Knots are exact quantiles up to this many rows, and those of an evenly spaced sample past it.
MOST_KNOT_ROWS = 2_000_000


@dataclass(frozen=True)
class Prepared:
    """The training rows, with all that was learned from them before solving."""

    data: EncodedRows
    rows: int
    skipped: Skipped
    wide: bool = False
    dropped: Sequence[DroppedFeature] = ()
    structure: Structure | None = None

    @property
    def encoder(self) -> Encoder:
        return self.data.encoder

    @property
    def target(self) -> Feature:
        return self.encoder.schema.target

    def problem(self, standardize: bool) -> Problem:
        encoder, spec, codings = self.encoder, self.encoder.spec, self.data.selection.codings
        return Problem(
            self.data,
            self.rows,
            spec.names,
            spec.response.name,
            spec.intercept,
            standardize,
            np.append(encoder.offsets(), spec.constant).astype(encoder.schema.dtype),
            encoder.linear_terms(),
            self.wide,
            len(self.target.levels),
            ordered=self.data.split is not None and self.data.split.order_by is not None,
            cluster_levels=tuple(each.count for each in codings.clusters),
            absorbed_levels=tuple(each.count for each in codings.absorbed),
            splines=() if self.structure else tuple(map(self._spline, spec.smooths)),
            structure=self.structure,
        )

    def _spline(self, smooth: SmoothTerms) -> Spline:
        variable = self.encoder.spec.variables[smooth.variables[0]]
        rank, _, *knots = variable.expression.constants
        return Spline(variable.name, smooth.terms.start, np.array(knots), int(rank))


def prepare(plan: Plan, table: Table, passes: Passes, filters: Sequence[Filter], split: Split | None) -> Prepared:
    prepared = _learn(plan, table, passes, filters, split)
    if plan.request.max_correlation is None:
        return prepared
    dropped = _correlated(plan, prepared.data, plan.request.max_correlation)
    if not dropped:
        return prepared
    spec = plan.spec.without(dropped)
    unused = set(plan.spec.columns()).difference(spec.columns())
    schema = replace(plan.schema, features=tuple(f for f in plan.schema.features if f.name not in unused))
    fewer = replace(plan, schema=schema, spec=spec)
    return replace(_learn(fewer, table, passes, filters, split), dropped=list(dropped.values()))


def _learn(plan: Plan, table: Table, passes: Passes, filters: Sequence[Filter], split: Split | None) -> Prepared:
    def select(schema: InputSchema, spec: ModelSpec | None = None) -> Selection:
        selection = Selection.of(table.info, schema, plan.request.missing, Encoder(schema, spec) if spec else None)
        return replace(selection, codings=plan.codings, filters=tuple(filters))

    found = feature_stats(select(plan.schema), table, passes)
    *features, target = found.learned([*plan.schema.features, plan.schema.target], plan.request.missing == "impute")
    schema = InputSchema(tuple(features), target, plan.schema.weights)
    _check_classes(schema.target)
    spec, stats = with_feature_levels(plan.spec, schema), found
    if plan.solver.searches:
        spec, structure = searched(plan, select(schema, spec), found, table, passes)
        data = EncodedRows(table, passes, select(schema, spec), True, split)
        return Prepared(data, found.rows, found.skipped, structure=structure)
    if not (Encoder(schema, spec).is_direct and spec.is_plain_target):
        spec = spec.learned(partial(_sample, select(schema), schema, table, passes))
        stats = variable_stats(select(schema, spec), table, passes)
    spec = _with_centres(plan, spec, schema, stats)
    wide = check_size(plan.solver, spec.count_terms(), plan.limits)
    check_magnitudes(spec, schema, stats)
    data = EncodedRows(table, passes, select(schema, spec), plan.solver.family(plan.options) is not None, split)
    return Prepared(data, found.rows, found.skipped, wide)


def with_feature_levels(spec: ModelSpec, schema: InputSchema) -> ModelSpec:
    """The spec in which each category that is a feature has that feature's levels."""
    encoder = Encoder(schema, spec)
    variables = (
        v._replace(levels=schema.feature(v.name).levels) if v.categorical and encoder.is_feature(v) else v
        for v in spec.variables
    )
    return replace(spec, variables=tuple(variables))


def _with_centres(plan: Plan, spec: ModelSpec, schema: InputSchema, stats: ColumnStats) -> ModelSpec:
    """Categories that a function makes get their levels here too."""
    real, imaginary = (part.tolist() for part in stats.centres())
    variables = [
        v if v.categorical else Variable(v.name, v.expression, centre=centre)
        for v, centre in zip(spec.variables, real, strict=False)
    ]
    for at, values in stats.distinct.items():
        variables[at] = variables[at]._replace(levels=number_levels(variables[at].name, values, plan.limits.max_levels))
    for at, variable in enumerate(variables if schema.is_complex else ()):
        if not variable.categorical and schema.feature(variable.name).type == "complex":
            variables[at] = variable._replace(centre=complex(real[at], imaginary[at]))
    if schema.target.levels or not spec.intercept or plan.solver.family(plan.options):
        centre: complex = 0.0
    elif plan.solver.robust:
        centre = float(np.clip(0, stats.minima[-1], stats.maxima[-1]))
    else:
        centre = complex(real[-1], imaginary[-1]) if schema.is_complex else real[-1]
    return replace(
        spec,
        variables=tuple(variables),
        response=Variable(spec.response.name, spec.response.expression, centre=centre),
        offset=spec.offset._replace(centre=real[-2] if spec.intercept else 0.0) if spec.offset else None,
    )


def _sample(selection: Selection, schema: InputSchema, table: Table, passes: Passes, expression: Expression) -> Array:
    """An expression's values on the training rows."""
    alone = ModelSpec((Variable(expression.text, expression),), (), Variable.of(schema.target))
    stride = -(-table.info.rows // MOST_KNOT_ROWS)
    task = partial(_first_variable, replace(selection, encoder=Encoder(schema, alone)), stride)
    return np.concatenate(list(passes.map(task, table.partitions)))


def _first_variable(selection: Selection, stride: int, partition: Partition) -> Array:
    picked = selection.read(partition)
    return np.array(picked.variables[0][::stride] if len(picked.y) else [])


def check_magnitudes(spec: ModelSpec, schema: InputSchema, stats: ColumnStats) -> None:
    """Refuses values too far from 1 to compute with. `stats` are of the spec's variables."""
    powers = np.ones(len(stats.counts) + 1)
    terms, places = np.nonzero(spec.table.variables != NONE)
    np.maximum.at(powers, spec.table.variables[terms, places], spec.table.orders[terms].astype(float))
    sizes = np.append(stats.sizes(), stats.heaviest)
    for index in np.flatnonzero((sizes != 0) & ~(np.abs(np.log10(sizes)) * powers <= _MOST_DECADES)):
        columns = (*spec.variables, *filter(None, [spec.offset]), spec.response, schema.weights or spec.response)
        raised = f", and the model raises them to the power {powers[index]:.0f}" if powers[index] > 1 else ""
        raise Invalid(
            "out_of_range",
            f"The values of {quoted(columns[index].name)} reach {sizes[index]:.3g}{raised}: too far from 1 to "
            "compute with. Change their units.",
        )


def _check_classes(target: Feature) -> None:
    if target.type == "category" and not 2 <= len(target.levels) <= _MOST_CLASSES:
        raise Invalid(
            "wrong_class_count",
            f"A classifier takes 2 to {_MOST_CLASSES} classes, and the target {quoted(target.name)} "
            f"has {len(target.levels):,} in the training rows.",
        )


def _correlated(plan: Plan, data: EncodedRows, limit: float) -> dict[int, DroppedFeature]:
    """In order, each numeric variable that is too close to one already kept."""
    schema, spec = data.encoder.schema, data.encoder.spec
    numeric = [at for at, v in enumerate(spec.variables) if not v.categorical and v.expression.function != "part"]
    if len(numeric) >= plan.limits.max_summary_terms:
        raise Invalid(
            "too_many_terms",
            f"`max_correlation` takes at most {plan.limits.max_summary_terms:,} terms (FITLINE_MAX_SUMMARY_TERMS).",
        )
    alone = replace(spec, effects=tuple((Component((at,)),) for at in numeric), intercept=True)
    correlations = data.encoded_by(Encoder(schema, alone)).reduce(cross_products).correlations()
    strengths = np.nan_to_num(np.abs(correlations))
    kept: list[int] = []
    dropped = {}
    for term, variable in enumerate(numeric, 1):
        nearest = kept[strengths[term, kept].argmax()] if kept else None
        if nearest is None or strengths[term, nearest] <= limit:
            kept.append(term)
            continue
        value = (strengths if schema.is_complex else correlations)[term, nearest].clip(-1, 1)
        dropped[variable] = DroppedFeature(feature=alone.names[term], beside=alone.names[nearest], correlation=value)
    return dropped
