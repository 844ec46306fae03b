"""One stacked group's fit, written as the model that its rows alone would have given."""

from dataclasses import replace
from itertools import compress, starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import Feature, InputSchema
from service.features.spec import ModelSpec
from service.features.uncentre import Uncentring
from service.model.estimators.by_group.stack import Stack, level_starts, own_terms
from service.model.estimators.linear import Linear, Noise
from service.model.estimators.row_estimator import fill_spreads
from service.model.estimators.support import Support
from service.model.fitted import FittedModel, UpdateState
from service.model.report import Report
from service.model.results import nullable
from service.numerics.arrays import Array
from service.numerics.grouped import upper_roots
from service.numerics.summary import Summary

if TYPE_CHECKING:
    from service.model.estimators.by_group.estimator import Grouped


def from_stack(model: FittedModel, grouped: "Grouped", group: int) -> FittedModel:
    stack, encoder = grouped.stack, _own_encoder(model, grouped, group)
    terms = np.flatnonzero(own_terms(model.spec, grouped.effects, stack.seen[:, [group]])[:, 0])
    # From coefficients of the group's centred columns to those of the stack's, which are not centred.
    mixing = Uncentring(encoder, {}).apply(np.eye(len(terms) + 1))
    means = np.append(1, stack.sums.means[terms, group]) @ mixing

    def own(slopes: Array, heights: Any) -> Array:
        """The coefficients of the group's own columns, from slopes (terms × k) and their heights at the means."""
        found = np.linalg.solve(mixing[1:, 1:], slopes)
        return np.vstack([(heights - means[1:] @ found) * stack.intercept, found])

    family, root, df = grouped.family and stack.family_of(grouped.family, group), None, stack.df.item(group)
    if df > 0:
        root = stack.roots_of(group)
        root = root[:, root.any(axis=0)]
        root = own(root[terms + 1], root[0])
    coefficients = own(stack.slopes[terms, group, None], stack.origins[-1, group] - encoder.spec.constant)[:, 0]
    directions = stack.directions[:, terms, group]
    directions = np.linalg.solve(mixing[1:, 1:], directions[directions.any(axis=1)].T).T
    support = Support(
        np.column_stack([-directions @ means[1:], directions]),
        np.full(len(directions), stack.usual[group]),
        np.full(len(directions), np.inf),
        "",
        stack.reach.item(group),
    )
    sigma = stack.sigmas.item(group) if df > 0 and (stack.sigmas[group] > 0 or not family) else None
    linear = Linear(coefficients, means, root, df if df < np.inf else None, sigma, family)
    if not family and model.report.options.get("standard_errors") == "hc3":
        linear = replace(linear, noise=Noise(df, 1 - df / stack.sums.rows.item(group), grouped.spreads.get(group)))
    if grouped.shared_spread:
        linear = replace(linear, noise=Noise(df, 0, grouped.shared_spread))
    spreads, updates = None, not (family or grouped.common or stack.is_robust)
    if encoder.schema.imputes:
        sums = stack.sums.take(np.array([group]))
        covariance = mixing[1:, 1:].T @ sums.matrices()[..., 0][np.ix_(terms, terms)] @ mixing[1:, 1:] / sums.weight
        spreads = fill_spreads(encoder, coefficients[1:, None], covariance[..., None])[:, 0]
    return FittedModel(
        _own_report(model, encoder, linear),
        encoder,
        replace(linear, support=support if len(directions) else None),
        grouped.conformals.get(group),
        mean_weight=grouped.mean_weights.item(group) if model.schema.weights else None,
        fill_spreads=spreads,
        update_state=_own_state(stack, group, terms, mixing, encoder.spec) if updates else None,
    )


def _own_report(model: FittedModel, encoder: Encoder, linear: Linear) -> Report:
    """A bare report, with the options that a family's fit chose for itself."""
    imputed = {f.name: f.show(f.fill) for f in encoder.schema.features if f.fill is not None}
    report = model.bare_report(task=model.report.task, classes=model.report.classes, imputed=imputed)
    if (family := linear.family) and "theta" in report.options:
        report.options["theta"] = family.parameter
    if family and linear.root is not None and report.options["standard_errors"] is None:
        is_quasi = linear.df is not None and not family.estimates_dispersion
        report.options["standard_errors"] = "quasi" if is_quasi else "classical"
    return report


def _own_state(stack: Stack, group: int, terms: Array, mixing: Array, spec: ModelSpec) -> UpdateState:
    """The group's sums, as a summary of its own columns."""
    sums, columns = stack.sums.take(np.array([group])), np.append(terms, -1)
    factor = np.zeros((len(columns) + 1, len(columns) + 1))
    means = np.append(np.append(1, sums.means[terms, 0]) @ mixing, sums.means[-1] - spec.constant)
    factor[0] = np.sqrt(sums.weight.item()) * means
    # Rounding leaves a constant term a trace of variation.
    varies = np.append(stack.kept[terms, group] & (sums.squares() > 1e-24 * sums.squares(False))[terms, 0], True)
    products = sums.matrices()[np.ix_(columns, columns)] * np.outer(varies, varies)[..., None]
    factor[1:, 1:] = upper_roots(products)[..., 0]
    factor[1:, 1:-1] = factor[1:, 1:-1] @ mixing[1:, 1:]
    if stack.intercept and not stack.is_penalised:
        factor[-1, -1] = np.sqrt(stack.rss[group])
    log_weights = stack.log_weights.item(group)
    summary = Summary(sums.rows.item(), factor.T @ factor, factor)
    return UpdateState(summary, log_weights if np.isfinite(log_weights) else None)


def _own_encoder(model: FittedModel, grouped: "Grouped", group: int) -> Encoder:
    """The encoder with the group's own levels, ranges and centres."""
    stack, shared = grouped.stack, model.spec
    starts, variables = level_starts(shared), []
    for index, variable in enumerate(shared.variables):
        alone = shared.positions.get(((index, None),))  # type: ignore[arg-type]
        if variable.levels:
            variable = variable._replace(levels=tuple(compress(variable.levels, stack.seen[starts[index] :, group])))
        elif len(stack.centres):
            variable = variable._replace(centre=stack.centres.item(index, group))
        elif alone:
            variable = variable._replace(centre=stack.sums.means.item(alone - 1, group))
        variables.append(variable)
    levels = {variable.name: variable.levels for variable in variables if variable.levels}

    def own(index: int, feature: Feature) -> Feature:
        fill = None if feature.fill is None else grouped.fills.item(index, group)
        if feature.levels:
            seen = levels.get(feature.name, feature.levels)
            return feature._replace(levels=seen, fill=None if fill is None else float(seen.index(feature.show(fill))))
        low, high = nullable(model.extent.ranges[:, index, group])
        return feature._replace(minimum=low, maximum=high, fill=fill)

    features = tuple(starmap(own, enumerate(model.schema.inputs)))
    offset = shared.offset and shared.offset._replace(centre=stack.centres.item(-1, group) * shared.intercept)
    centre = 0.0 if grouped.family else stack.origins.item(-1, group) + (offset.centre if offset else 0)
    response = shared.response._replace(centre=centre)
    spec = ModelSpec(tuple(variables), grouped.effects, response, shared.intercept, offset, not stack.is_penalised)
    spec = grouped.splines(model).learned(spec, group) if grouped.knots else spec
    return Encoder(InputSchema(features, own(-1, model.target), model.schema.weights), spec)
