"""What a fit with smooths adds to a regression: an additive model's search, and the figures of each smooth."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from service.errors import Invalid
from service.features.encoder import Encoder
from service.features.spec import Component, ModelSpec, Variable
from service.features.transforms import Expression
from service.model.estimators.linear import Linear, Noise
from service.model.prediction import LEVEL
from service.model.report import Importance, SmoothEffect
from service.numerics.arrays import Array
from service.numerics.design import Block, Design
from service.numerics.hashing import uniform_hash
from service.numerics.inference import Conformal
from service.numerics.methods.cached_blocks import CachedBlocks
from service.numerics.smoothing.priors import Axis
from service.numerics.smoothing.search import Input, Search, Structure
from service.numerics.solvers import additive, glm
from service.numerics.solvers.base import Smooths
from service.rows.passes import Passes, merged
from service.rows.selection import Picked, Selection
from service.tabular.table import Partition, Table
from service.training.methods.base import Fit
from service.training.methods.regression.column_stats import ColumnStats
from service.training.resolve import Plan, check_size
from service.training.smooth_terms import DATE_PARTS

# Without pairs, a sample of a large table need only place the knots and tell the families apart.
_SMALL_SAMPLE_ROWS = 5_000
# With fewer degrees of freedom than this, an effect has faded out. With more than the second, it bends.
_FADED, _BENT = 0.1, 3.0


def searched(
    plan: Plan, selection: Selection, stats: ColumnStats, table: Table, passes: Passes
) -> tuple[ModelSpec, Structure]:
    """An additive model's spec, from a selection of its plain variables and the `stats` of its features."""
    encoder, options = selection.encoder, plan.options
    assert encoder
    schema, spec = encoder.schema, encoder.spec
    if len(schema.target.levels) > 2:
        detail = f"additive takes a target of two classes, and this has {len(schema.target.levels)}."
        raise Invalid("wrong_class_count", f"{detail} Use the solver logistic or knn.")
    check_size(plan.solver, spec.count_terms() + 2 * len(spec.variables), plan.limits)
    wanted = additive.SAMPLE_ROWS if options.pairs or stats.rows <= additive.SAMPLE_ROWS else _SMALL_SAMPLE_ROWS
    parts = merged(passes.map(partial(_sample, selection, wanted / stats.rows), table.partitions), operator.add)
    assert parts
    rows = Block.joined([_as_block(part) for part in parts])
    gappy = {name for name, count in zip(schema.names, stats.counts, strict=False) if count < stats.rows}

    def as_input(at: int, variable: Variable) -> Input:
        features = [schema.feature(name) for name in spec.sources[at]]
        ends = (features[0].minimum, features[0].maximum) if variable.expression.function == "column" else ()
        gaps = any(feature.name in gappy and feature.keeps_gaps for feature in features)
        known_ends = tuple(end for end in ends if end is not None)
        return Input(rows.design.dense[at], len(variable.levels), gaps, known_ends)

    # Dates without a time of day have no hour to speak of.
    varied = np.fmax.reduce(rows.design.dense, axis=1) > np.fmin.reduce(rows.design.dense, axis=1)
    kept = [at for at, v in enumerate(spec.variables) if varied[at] or v.expression.function not in DATE_PARTS]
    inputs = [as_input(at, spec.variables[at]) for at in kept]
    ends = (0.0, 1.0) if schema.target.levels else (schema.target.minimum or 0.0, schema.target.maximum or 0.0)
    family = additive.given_family(options, bool(schema.target.levels), rows, ends)
    if family:
        CachedBlocks([rows]).reduce(partial(glm.check_range, family, schema.target.name), max)
    search = Search(inputs, rows, ends, binned=len(rows.y) < stats.rows)
    structure = search.run(family, options.pairs, plan.limits.max_summary_terms)
    variables: dict[Variable, int] = {}
    effects = tuple(
        tuple(
            Component(
                (variables.setdefault(_smooth(spec.variables[kept[side.input]], side.axis), len(variables)),), 1, True
            )
            for side in sides
        )
        for sides in structure.effects
    )
    return replace(spec, variables=tuple(variables), effects=effects), structure


def _sample(selection: Selection, share: float, partition: Partition) -> list[Picked] | None:
    picked = selection.read(partition)
    rows = np.flatnonzero(uniform_hash(picked.positions) < share)
    return [picked.take(rows)] if len(rows) else None


def _as_block(picked: Picked) -> Block:
    """The rows, with the variables themselves as their design."""
    values = np.array(picked.variables, np.float64)
    design = Design(len(values), values, np.arange(len(values)))
    return Block(design, picked.y, picked.weights, picked.positions, offset=picked.offset)


def _smooth(plain: Variable, axis: Axis) -> Variable:
    if axis.knots is None:
        made = Expression("shrunk", (plain.expression,), (float(axis.count), float(axis.gap)), plain.name)
    else:
        constants = (0.0, float(axis.gap), *axis.knots.tolist())
        made = Expression("s", (plain.expression,), constants, f"s({plain.name})")
    return Variable(made.text, made, True).with_cells(plain.levels)


def described(encoder: Encoder, coefficients: Array, smooths: Smooths) -> tuple[list[SmoothEffect], Array]:
    """Each smooth's entry in the report, the largest first; and how far each feature's contribution varies."""
    spec, rows = encoder.spec, smooths.rows

    def spread(values: Array) -> Array:
        centred = values - np.average(values, axis=-1, weights=rows.weights, keepdims=True)
        deviations: Array = np.sqrt(np.average(centred**2, axis=-1, weights=rows.weights))
        return deviations

    values = [grid.times(coefficients[grid.terms]) for grid in rows.design.grids]
    entries = []
    for smooth, test, effect in zip(spec.smooths, smooths.tests, values, strict=True):
        axis, is_pair = spec.variables[smooth.variables[0]].axis, len(smooth.variables) > 1
        assert axis
        straight = not is_pair and test.edf < _BENT + axis.gap and _is_straight(axis.knots, coefficients[smooth.terms])
        kind = "pair" if is_pair else "levels" if axis.knots is None else "straight" if straight else "curve"
        entries.append(
            SmoothEffect(
                term=spec.effect_name(spec.effects[smooth.effect]),
                features=list(dict.fromkeys(name for at in smooth.variables for name in spec.sources[at])),
                kind="none" if test.edf < _FADED else kind,
                importance=float(spread(effect)),
                edf=test.edf,
                df=test.df,
                # A pair was chosen for standing out, which a test knows nothing of.
                statistic=None if is_pair else test.statistic,
                p_value=None if is_pair else test.p_value,
            )
        )
    entries.sort(key=lambda entry: -entry.importance)
    return entries, spread(encoder.contributions(rows.design, coefficients).T)


def with_intervals(fit: Fit, linear: Linear, smooths: Smooths, chosen: bool) -> Fit:
    """The fit with prediction intervals that follow its leave-one-out errors.

    A family that the user named keeps its own distribution. One that was `chosen` says too little of the errors' shape.
    """
    rows, encoder, family = smooths.rows, fit.encoder, linear.family
    if encoder.schema.target.levels or (family and linear.sigma is not None and (not chosen or family.gives_chances)):
        return fit
    offset = 0 if rows.offset is None else rows.offset
    eta = linear.within_limits(smooths.left_out - offset) + offset
    predicted = linear.in_target_units(encoder, eta + encoder.spec.response.centre.real)
    errors = (rows.y - predicted) / np.sqrt(family.variance(predicted).clip(1e-300)) if family else rows.y - eta
    sizes = np.abs(errors) * (1 if rows.weights is None else np.sqrt(rows.weights))
    if chosen and fit.train:
        # A row that is left out still had its say in which effects were kept, and how strong each may be.
        # A pair costs the log of the number of pairs that it was picked from.
        pairs = np.array([len(smooth.shape) > 1 for smooth in encoder.spec.smooths])
        costs = np.where(pairs, np.log(max(np.count_nonzero(~pairs) ** 2 / 2, 1)), 1).clip(1)
        sizes /= max(1 - costs @ [test.edf > _FADED for test in smooths.tests] / fit.train.rows, 0.5)
    conformal = Conformal.of(predicted, sizes)
    if (chosen or family) and conformal.radius(LEVEL) is not None:
        return replace(fit, estimator=replace(linear, sigma=None), conformal=conformal)
    if family or not linear.df:
        return fit
    noise = Noise(linear.df, smooths.freedom / (linear.df + smooths.freedom), conformal.spread)
    return replace(fit, estimator=replace(linear, noise=noise))


def _is_straight(knots: Array | None, heights: Array) -> bool:
    """Whether no knot is further from the line between the ends than a twentieth of its rise."""
    if knots is None or len(knots) < 3:
        return True
    first, last = heights[0], heights[len(knots) - 1]
    line = np.interp(knots, knots[[0, -1]], [first, last])
    return bool(np.abs(heights[: len(knots)] - line).max() <= abs(last - first) / 20)


def ranked(encoder: Encoder, spreads: Array) -> list[Importance]:
    names = encoder.schema.names
    return [Importance(feature=names[at], importance=spreads.item(at)) for at in np.argsort(-spreads, kind="stable")]
