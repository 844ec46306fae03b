"""One stacked group's fit, written as the model that its rows alone would have given."""

from itertools import compress, starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import Feature, InputSchema
from service.features.spec import ModelSpec
from service.features.uncentre import Uncentring
from service.model.estimators.linear import Linear
from service.model.estimators.stack import level_starts, own_terms
from service.model.estimators.support import Support
from service.model.fitted import FittedModel, UpdateState
from service.numerics.arrays import Array
from service.numerics.grouped import upper_roots
from service.numerics.summary import Summary

if TYPE_CHECKING:
    from service.model.estimators.grouped import Grouped


def from_stack(model: FittedModel, grouped: "Grouped", group: int) -> FittedModel:
    stack, encoder = grouped.stack, _own_encoder(model, grouped, group)
    terms = np.flatnonzero(own_terms(model.spec, grouped.effects, stack.seen[:, [group]])[:, 0])
    sums, width = stack.sums.take(np.array([group])), len(terms) + 1
    columns, weight = np.append(terms, -1), sums.weight.item()
    # From coefficients of the group's centred columns to those of the stack's, which are not centred.
    mixing = Uncentring(encoder, {}).apply(np.eye(width))
    raw_means = np.append(1, sums.means[terms, 0])
    means = raw_means @ mixing

    def own(slopes: Array, heights: Any) -> Array:
        """The coefficients of the group's own columns, from slopes (terms × k) and their heights at the means."""
        found = np.linalg.solve(mixing[1:, 1:], slopes)
        return np.vstack([(heights - means[1:] @ found) * stack.intercept, found])

    root, sigma = None, stack.sigmas.item(group) if stack.df[group] > 0 else None
    if sigma is not None:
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
    linear = Linear(coefficients, means, root, stack.df.item(group), sigma, None, support if len(directions) else None)
    factor = np.zeros((width + 1, width + 1))
    factor[0] = np.sqrt(weight) * np.append(means, sums.means[-1] - encoder.spec.constant)
    # Rounding leaves a constant term a trace of variation.
    varies = np.append(stack.kept[terms, group] & (sums.squares() > 1e-24 * sums.squares(False))[terms, 0], True)
    products = sums.matrices()[np.ix_(columns, columns)] * np.outer(varies, varies)[..., None]
    factor[1:, 1:] = upper_roots(products)[..., 0]
    factor[1:, 1:-1] = factor[1:, 1:-1] @ mixing[1:, 1:]
    if stack.intercept and not stack.estimates:
        factor[-1, -1] = np.sqrt(stack.rss[group])
    log_weights = stack.log_weights.item(group)
    summary = Summary(sums.count.item(), factor.T @ factor, factor)
    state = UpdateState(summary, log_weights if np.isfinite(log_weights) else None)
    return FittedModel(
        model.bare_report(),
        encoder,
        linear,
        grouped.conformals.get(group),
        mean_weight=grouped.mean_weights.item(group) if model.schema.weights else None,
        update_state=None if grouped.common else state,
    )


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
        if feature.levels:
            return feature._replace(levels=levels[feature.name])
        low, high = model.extent.ranges[:, index, group].tolist()
        return feature._replace(minimum=low, maximum=high)

    features = tuple(starmap(own, enumerate(model.schema.inputs)))
    offset = shared.offset and shared.offset._replace(centre=stack.centres.item(-1, group) * shared.intercept)
    response = shared.response._replace(centre=stack.origins.item(-1, group) + (offset.centre if offset else 0))
    spec = ModelSpec(tuple(variables), grouped.effects, response, shared.intercept, offset, not stack.is_penalised)
    return Encoder(InputSchema(features, own(-1, model.target), model.schema.weights), spec)
