"""Checks that a model from outside holds together, so that it fails at import and never when serving."""

import cmath
from contextlib import suppress

import numpy as np

from service.clocks import is_clock
from service.errors import Invalid
from service.features.encoder import Encoder
from service.features.formula import MAX_INTERACTION
from service.features.formula_functions import MAX_DEGREE
from service.features.schema import BOOLEAN_LEVELS, Feature, number_text
from service.features.spec import Effect, ModelSpec, Variable
from service.features.transforms import INVERSES, is_sound, takes_text_by_level
from service.model.checks import Checks, is_array, is_sound_conformal
from service.model.estimators.linear import Linear
from service.model.estimators.neighbours import NearestNeighbours
from service.model.estimators.series.automatic import AutomaticEquation
from service.model.estimators.series.estimator import Series
from service.model.estimators.series.lagged import LaggedRegression
from service.model.estimators.shared_terms import SharedTerms
from service.model.fitted import FittedModel


def check_consistent(model: FittedModel, max_terms: int) -> None:
    for part, sound in _checks(model, max_terms):
        if not sound:
            raise Invalid("damaged_export", f"The export's {part} does not fit the rest. Export the model again.")


def _checks(model: FittedModel, max_terms: int) -> Checks:
    encoder, schema, report, estimator = model.encoder, model.schema, model.report, model.estimator
    keys = report.groups.by if report.groups else []
    yield "encoder", len(schema.names) == len(schema.places) and schema.names == report.features + keys
    yield "groups", (keys, bool(keys)) == ([key.name for key in schema.keys], model.by_group is not None)
    yield from model.groups.checks(schema)
    yield from model.by_group.checks(len(model.groups)) if model.by_group else ()
    yield from _encoder_checks(encoder, max_terms)
    yield "target", len(model.classes) != 1 and list(model.classes) == (report.classes or [])
    yield "time", isinstance(estimator, Series) == (schema.time is not None) == (report.time is not None)
    match estimator:
        case Series(recurrence=own, backtest=backtest):
            for recurrence in (own, *(folds.recurrence for folds in backtest.folds)):
                match recurrence:
                    case AutomaticEquation(terms):
                        yield from _encoder_checks(terms.encoder, max_terms)
                    case LaggedRegression(regression):
                        yield from _checks(regression, max_terms)
        case Linear() | NearestNeighbours() | SharedTerms():
            yield "groups", not keys
    yield from estimator.checks(model)
    for group in getattr(estimator, "members", ()):
        yield from _member_checks(model, group, max_terms)
    width, kind = encoder.width, np.dtype(schema.dtype).kind
    yield "residuals", model.conformal is None or is_sound_conformal(model.conformal)
    yield "last_date", model.last_date is None or abs(model.last_date.first) + abs(model.last_date.last) < 1e7
    yield "row_rule", model.row_rule.is_sound(model.target.name)
    yield "weights", model.mean_weight is None or model.mean_weight > 0
    yield from model.smearing.checks(len(model.groups)) if model.smearing else ()
    yield "fills", model.fill_spreads is None or is_array(model.fill_spreads, (len(schema.features),), "f")
    if state := model.update_state:
        yield "metrics", model.report.metrics.train is not None
        yield "fingerprints", state.fingerprints is None or is_array(state.fingerprints, (None, 4), "f")
        if state.trapezoid is not None:
            sound = is_array(state.trapezoid, (None, width + 1), kind) and 0 < len(state.trapezoid) <= width
            yield "summary", sound and state.summary is None
    if summary := state and state.summary:
        matrices = [summary.gram] + ([] if summary.factor is None else [summary.factor])
        yield "summary", all(is_array(matrix, (width + 1, width + 1), kind) for matrix in matrices)
    if losses := model.report.loss_history:
        yield "loss_history", 0 < len(losses.loss) == len(losses.iterations)
    yield "report", all(_is_number(entry.estimate or 0, schema.is_complex) for entry in model.report.coefficients)
    if history := model.history:
        yield "history", is_array(history.loss, (None,), "f") and is_array(history.iterations, history.loss.shape, "i")
        yield (
            "history",
            history.coefficients is None or is_array(history.coefficients, (len(history.loss), width), kind),
        )
    if path := model.path:
        yield (
            "path",
            is_array(path.alphas, (None,), "f") and is_array(path.coefficients, (len(path.alphas), width), kind),
        )
        yield "path", len(path.alphas) > 0 and bool((path.alphas > 0).all())
        yield "alpha", type(model.report.options.get("alpha")) in (int, float)
        yield "path", path.errors is None or path.errors.shape == path.alphas.shape


def _encoder_checks(encoder: Encoder, max_terms: int) -> Checks:
    schema, spec = encoder.schema, encoder.spec
    columns = (*schema.with_weights.features, schema.target)
    yield "features", all(_sound_feature(feature, schema.is_complex) for feature in columns)
    yield "weights", schema.weights is None or schema.weights.type in ("number", "boolean")
    yield "target", _sound_response(encoder)
    yield "variables", all(_sound_variable(v, encoder) for v in (*spec.variables, *filter(None, [spec.offset])))
    yield "terms", all(_sound_effect(effect, spec) for effect in spec.effects)
    yield "smooths", _sound_smooths(encoder)
    if spec.count_terms() > max_terms:
        raise Invalid("too_many_terms", f"A model may have {max_terms:,} terms (FITLINE_MAX_TERMS).")


def _member_checks(model: FittedModel, group: int, max_terms: int) -> Checks:
    try:
        member = model.alone(group)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        yield "members", False
    yield "members", type(member.estimator) is Linear and bool(member.classes) == bool(model.classes)
    shared = {feature.name: feature for feature in (*model.schema.inputs, model.target)}
    for own in member.schema.columns:
        whole = shared.get(own.name)
        yield "members", whole is not None and own.type == whole.type and whole.positions.keys() >= {*own.levels}
    yield from _checks(member, max_terms)


def _sound_feature(feature: Feature, is_complex: bool) -> bool:
    if feature.clock and not is_clock(feature.clock.name):
        return False
    if feature.type != "category":
        bounded = (feature.minimum is None) == (feature.maximum is None)
        return bounded and not feature.levels and (is_complex or feature.type != "complex")
    if not feature.levels or not (
        feature.fill is None or feature.keeps_gaps or feature.fill in range(len(feature.levels))
    ):
        return False
    if feature.level_type == "boolean":
        return feature.levels in (BOOLEAN_LEVELS, BOOLEAN_LEVELS[:1], BOOLEAN_LEVELS[1:])
    return feature.level_type == "category" or (feature.level_type == "number" and _rising_numbers(feature.levels))


def _rising_numbers(levels: tuple[str, ...]) -> bool:
    with suppress(ValueError):
        numbers = list(map(float, levels))
        return levels == tuple(map(number_text, sorted(set(numbers)))) and all(map(cmath.isfinite, numbers))
    return False


def _sound_response(encoder: Encoder) -> bool:
    expression, centre = encoder.spec.response.expression, encoder.spec.response.centre
    plain = encoder.spec.is_plain_target
    return (
        expression.function in INVERSES
        and all(is_sound(part, {encoder.schema.target.name: None}) for part in expression.walk())
        and (plain or not (encoder.schema.target.levels or encoder.schema.is_complex))
        and (encoder.schema.is_complex or not isinstance(centre, complex))
    )


def _sound_variable(variable: Variable, encoder: Encoder) -> bool:
    schema, expression = encoder.schema, variable.expression
    if not all(is_sound(part, schema.places) for part in expression.walk()) or expression.labels:
        return False
    if (isinstance(variable.centre, complex) and not schema.is_complex) or (variable.categorical and variable.centre):
        return False
    if encoder.is_feature(variable):
        return variable.levels == schema.feature(expression.text).levels
    if axis := variable.axis:
        inner = expression.arguments[0]
        levels = schema.feature(inner.text).levels if axis.knots is None and inner.function == "column" else ()
        if not variable.categorical or len(variable.levels) != axis.size or variable != variable.with_cells(levels):
            return False
        if levels:
            return True
    if schema.is_complex or not expression.columns() or not takes_text_by_level(expression, schema):
        return False
    return bool(axis) or (variable.categorical == bool(variable.levels) and _rising_numbers(variable.levels))


def _sound_effect(effect: Effect, spec: ModelSpec) -> bool:
    used = [at for part in effect for at in part.variables]
    return (
        0 < len(effect) <= MAX_INTERACTION
        and all(part.variables and 1 <= part.degree <= MAX_DEGREE for part in effect)
        and max(used) < len(spec.variables)
        and all(
            len(part.variables) == 1 or not any(spec.variables[at].levels for at in part.variables) for part in effect
        )
    )


def _sound_smooths(encoder: Encoder) -> bool:
    """Whether smooths make only whole tables, each once, and nothing else reads a feature that is open."""
    spec, axes = encoder.spec, encoder.axes
    tables = [effect for effect in spec.effects if any(at in axes for part in effect for at in part.variables)]
    sides = [frozenset(part.variables[0] for part in effect) for effect in tables]
    others = [v for v in (*spec.variables, spec.offset) if v and not v.axis] if encoder.schema.is_open else []
    return (
        all(part.all_levels and part.degree == 1 and part.variables[0] in axes for effect in tables for part in effect)
        and all(len(own) == len(effect) <= 2 for own, effect in zip(sides, tables, strict=True))
        and len(set(sides)) == len(sides)
        and not any(encoder.schema.feature(name).is_open for v in others for name in v.expression.columns())
    )


def _is_number(estimate: float | str, is_complex: bool) -> bool:
    try:
        return cmath.isfinite(complex(estimate)) and (is_complex or not isinstance(estimate, str))
    except ValueError:
        return False
