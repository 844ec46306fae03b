"""How a model's prediction moves as one feature or a pair is varied, and which features move it most."""

from typing import NamedTuple

import numpy as np

from service.features.faults import faulty_rows
from service.features.schema import Feature
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.numerics.inference import critical_value
from service.numerics.links import LOGIT

_POINTS = 15
# The rows to predict, and the cells of each, both grow with the features.
_MOST_RANKED = 300


class Varied(NamedTuple):
    """What is varied: a feature, or an expression that has a smooth of its own."""

    name: str
    feature: Feature
    """For an expression, a number over its knots."""
    variables: list[int]
    """Those that move with it."""


def ranked_features(model: FittedModel) -> list[str]:
    """The features of a single fit with real coefficients, the most important first; none for any other model.

    Those whose own effect the fit cannot tell come last.
    """
    report, features = model.report, model.schema.features
    if report.importance:
        return [entry.feature for entry in report.importance]
    if model.schema.is_complex or not (model.spec.effects and report.coefficients and report.metrics.train):
        return []
    shown = [at for at, feature in enumerate(features) if feature.name not in report.absorbed][:_MOST_RANKED]
    if not shown:
        return []
    answer = Predictor(model).predict(_sweeps(model, shown))
    moved = np.array(answer.values if answer.log_probabilities is None else answer.log_probabilities, np.float64)
    # Where some features are tied together, the middles of their ranges may never have met. That spoils no other.
    moved[faulty_rows([fault for fault in answer.faults if fault.code != "not_estimable"], len(moved))] = np.nan
    curves = np.ma.masked_invalid(moved.reshape(len(shown), _POINTS, -1))
    spreads = curves.std(axis=1).sum(axis=1).filled(0)
    return [features[shown[at]].name for at in np.lexsort([-spreads, are_tied(model, shown)])]


def are_tied(model: FittedModel, places: list[int]) -> Array:
    """Whether each of these features never varied apart from others, so that the fit cannot tell its own effect."""
    if not isinstance(linear := model.estimator, Linear) or (support := linear.support) is None:
        return np.zeros(len(places), bool)
    values = _sweeps(model, places)
    design = model.encoder.encode(list(values.T), len(values))[0].design
    distances = design.times(support.directions).reshape(-1, len(places), _POINTS)
    moves = (distances - distances[..., [_POINTS // 2]]).reshape(-1, len(values))
    faults, _ = support.check_rows(moves, np.abs(support.directions[:, design.dense_terms]) @ np.abs(design.dense))
    return np.asarray(faulty_rows(faults, len(values)).reshape(-1, _POINTS).any(axis=1))


def _sweeps(model: FittedModel, places: list[int]) -> Array:
    """Rows in which each of these features in turn runs over its range, while the others stand in the middle."""
    grids = np.array([feature.spanning(_POINTS) for feature in model.schema.features])
    values = np.tile(grids[:, _POINTS // 2], (len(places), _POINTS, 1))
    values[np.arange(len(places)), :, places] = grids[places]
    return values.reshape(-1, len(grids))


def partial_effects(model: FittedModel) -> dict[str, list[Varied]]:
    """Each feature and pair that has one, by each of its names."""
    spec, schema, axes = model.spec, model.schema, model.encoder.axes
    inner = {at: spec.variables[at].unsmoothed for at in axes}
    alone: dict[str, Varied] = {}
    for name in schema.names:
        moved = [at for at, sources in enumerate(spec.sources) if name in sources]
        # A date's own curve is taken without those of its weekday and month, which have their own.
        if any(inner[at].function == "column" for at in moved if at in inner):
            moved = [at for at in moved if at not in inner or inner[at].function == "column"]
        if moved:
            alone[name] = Varied(name, schema.feature(name), moved)
    for at, expression in inner.items():
        if expression.function != "column" and (knots := axes[at].knots) is not None:
            number = Feature(expression.text, "number", minimum=knots[0], maximum=knots[-1])
            alone.setdefault(number.name, Varied(number.name, number, [v for v in inner if inner[v] == expression]))
    found = {name: [each] for name, each in alone.items()}
    for smooth in spec.smooths:
        sides = [alone[inner[at].text] for at in smooth.variables]
        found |= {":".join(side.name for side in order): order for order in (sides, sides[::-1])}
        found[spec.effect_name(spec.effects[smooth.effect])] = sides
    return found


def effect_at(model: FittedModel, varied: list[Varied], points: list[Array]) -> Array:
    """The prediction and its 95% confidence bounds at each point: NaN where there are none.

    Every term that does not move with the points stands at its mean in training.
    """
    encoder, linear, rows = model.encoder, model.estimator, len(points[0])
    assert isinstance(linear, Linear)
    given = {each.name: values for each, values in zip(varied, points, strict=True)}
    # What is not varied stands at its first level, or the middle of its range.
    columns = [given.get(f.name, np.full(rows, f.spanning(3)[0 if f.labels else 1])) for f in model.schema.features]
    values, _, faults = encoder.variables(columns, rows)
    variables, moved = list(values), [at for each in varied for at in each.variables]
    for each in (each for each in varied if each.name not in model.schema.places):
        for at in each.variables:
            variables[at] = encoder.axes[at].positions(given[each.name])
    moves = np.isin(model.spec.table.variables, moved).sum(axis=1) > 0
    for smooth in model.spec.smooths:
        moves[smooth.terms] = set(smooth.variables) <= set(moved)
    design = encoder.design(variables, rows)
    scores = design.times(linear.coefficients * moves) + linear.coefficients @ (linear.means * ~moves)
    radius = np.full(rows, np.nan)
    if linear.root is not None:
        spread = linear.root[moves].T @ design.matrix()[moves] + ((linear.means * ~moves) @ linear.root)[:, None]
        radius = critical_value(LEVEL, linear.df) * np.linalg.norm(spread, axis=0)
    eta = linear.within_limits(np.array([scores, scores - radius, scores + radius])) + model.spec.response.centre
    found = LOGIT.inverse(eta) if model.classes else linear.in_target_units(encoder, eta)
    # A fault in every row is one of the other features' values, which play no part.
    return np.where(faulty_rows([fault for fault in faults if len(fault.rows) < rows], rows), np.nan, found)
