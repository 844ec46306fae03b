"""What a stack's groups would each report alone, whatever fitted them."""

from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from service.evaluation.scores import Scores
from service.features.encoder import Encoder
from service.features.spec import ModelSpec
from service.model.estimators.by_group.stack import Stack, level_starts
from service.model.results import CoefficientTable, GroupWarning, MetricColumns, Results
from service.numerics.arrays import Array
from service.training.fit_warnings import about_constants
from service.training.inference import coefficient_figures


def stack_scores(stack: Stack, spec: ModelSpec, ranges: Array, rows: Array, absolute: Array) -> Scores:
    """The training scores. `absolute` sums the residuals' sizes, and `rows` counts them without any discount."""
    sums, constant = stack.sums, (ranges[0, -1] == ranges[1, -1]) & (spec.offset is None)
    figures = {"rows": rows, "weight": sums.weight, "log_weights": stack.log_weights, "squares": stack.rss}
    return Scores(figures | {"absolute": absolute}, sums.means[-1], np.where(constant, 0, sums.squares()[-1]))


def stack_results(
    stack: Stack,
    encoder: Encoder,
    own: Array,
    ranges: Array,
    errors: Array | None,
    metrics: MetricColumns,
    warnings: Iterable[GroupWarning] = (),
    exact: Array | None = None,
) -> Results:
    """The coefficients of each group's `own` terms, its training metrics, and its warnings on constants and others."""
    estimates, shown = stack.coefficients(), np.vstack([np.full(own.shape[1], stack.intercept), own])
    figures = coefficient_figures(estimates, errors, stack.df, exact)
    table = CoefficientTable.listing(tuple(zip(encoder.spec.names, repeat(None))), figures, shown)
    constants = _about_constants(stack, encoder, shown & np.isnan(estimates), ranges)
    return Results(table, {"train": metrics}, [*constants, *warnings])


def _about_constants(stack: Stack, encoder: Encoder, unestimated: Array, ranges: Array) -> Iterator[GroupWarning]:
    """The warnings about constant features. Without a penalty, a constant number shows as a term with no estimate."""
    spec, fixed = encoder.spec, (ranges[0, :-1] == ranges[1, :-1]) & stack.is_penalised
    for variable, seen in zip(spec.variables, np.split(stack.seen, level_starts(spec)[1:]), strict=False):
        if variable.levels and encoder.is_feature(variable):
            fixed[encoder.schema.places[variable.expression.text]] = seen.sum(axis=0) == 1
    return about_constants(encoder, fixed, unestimated)
