"""Checks that a model from outside holds together, so that it fails at import and never when serving."""

import cmath
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from service.clocks import is_clock
from service.errors import Invalid
from service.features.encoder import Encoder
from service.features.formula import MAX_INTERACTION
from service.features.formula_functions import MAX_DEGREE
from service.features.schema import BOOLEAN_LEVELS, Feature, number_text
from service.features.spec import Effect, ModelSpec, Variable
from service.features.transforms import INVERSES, is_sound
from service.model.estimator import is_array
from service.model.fitted import FittedModel
from service.model.groups.alone import group_model
from service.model.groups.estimator import Grouped
from service.model.linear import Linear
from service.model.series.estimator import Series


def check_consistent(model: FittedModel, max_terms: int) -> None:
    for part, sound in _checks(model, max_terms):
        if not sound:
            raise Invalid("damaged_export", f"The export's {part} does not fit the rest. Export the model again.")


def _checks(model: FittedModel, max_terms: int) -> Iterator[tuple[str, bool]]:
    encoder, schema, spec, classes = model.encoder, model.schema, model.spec, len(model.classes)
    keys = model.report.groups.by if model.report.groups else []
    yield "encoder", len(schema.names) == len(schema.places) and schema.names == model.report.features + keys
    yield "groups", keys == [key.name for key in schema.keys] and bool(keys) == (model.groups is not None)
    yield from model.groups.checks(schema) if model.groups is not None else ()
    yield from _encoder_checks(encoder, max_terms)
    yield "target", classes != 1 and list(model.classes) == (model.report.classes or [])
    yield "time", isinstance(model.estimator, Series) == (schema.time is not None) == (model.report.time is not None)
    if isinstance(model.estimator, Series):
        yield "series", len(model.estimator.timeline.stops) == (len(model.groups) if model.groups else 1)
        yield from _encoder_checks(model.estimator.recurrence.encoder, max_terms)
    yield from model.estimator.checks(encoder)
    if isinstance(model.estimator, Grouped):
        yield from _group_checks(model, model.estimator, max_terms)
    width, kind = encoder.width, np.dtype(schema.dtype).kind
    if isinstance(model.estimator, Linear):
        listed = (width - (not spec.intercept or bool(model.report.absorbed))) * (classes if classes > 2 else 1)
        yield "report", len(model.report.coefficients) == listed
    if conformal := model.conformal:
        sound = is_array(conformal.ranks, (None,), "i") and is_array(conformal.sizes, conformal.ranks.shape, "f")
        yield "residuals", sound and conformal.ranks[-1:].tolist() == [conformal.count]
    yield "weights", model.mean_weight is None or model.mean_weight > 0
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


def _encoder_checks(encoder: Encoder, max_terms: int) -> Iterator[tuple[str, bool]]:
    schema, spec = encoder.schema, encoder.spec
    columns = (*schema.with_weights.features, schema.target)
    yield "features", all(_sound_feature(feature, schema.is_complex) for feature in columns)
    yield "weights", schema.weights is None or schema.weights.type in ("number", "boolean")
    yield "target", _sound_response(encoder)
    yield "variables", all(_sound_variable(v, encoder) for v in (*spec.variables, *filter(None, [spec.offset])))
    yield "terms", all(_sound_effect(effect, spec) for effect in spec.effects)
    if spec.count_terms() > max_terms:
        raise Invalid("too_many_terms", f"A model may have {max_terms:,} terms (FITLINE_MAX_TERMS).")


def _group_checks(model: FittedModel, grouped: Grouped, max_terms: int) -> Iterator[tuple[str, bool]]:
    groups, shared = model.groups, {f.name: f for f in (*model.schema.features, model.target) if not f.is_key}
    yield "groups", groups is not None and np.array_equal(groups.keys.values, grouped.keys.values)
    assert groups
    yield "groups", sorted([*groups.failures, *grouped.members]) == np.flatnonzero(~grouped.stacked).tolist()
    yield "metrics", "train" in groups.metrics and bool((groups.metrics["train"]["rows"][grouped.stacked] > 0).all())
    for group in grouped.members:
        try:
            member = group_model(model, group)
        except (ValueError, LookupError, TypeError, ArithmeticError):
            yield "members", False
        yield "members", type(member.estimator) is Linear and bool(member.classes) == bool(model.classes)
        for own in (*member.schema.features, member.target):
            whole = shared.get(own.name)
            yield "members", whole is not None and own.type == whole.type and whole.positions.keys() >= {*own.levels}
        yield from _checks(member, max_terms)


def _sound_feature(feature: Feature, is_complex: bool) -> bool:
    if feature.clock and not is_clock(feature.clock.name):
        return False
    if feature.type != "category":
        bounded = (feature.minimum is None) == (feature.maximum is None)
        return bounded and not feature.levels and (is_complex or feature.type != "complex")
    if not feature.levels or not (feature.fill is None or feature.fill in range(len(feature.levels))):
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
    if not all(is_sound(part, schema.places) for part in expression.walk()) or expression.function in ("ns", "fourier"):
        return False
    if (isinstance(variable.centre, complex) and not schema.is_complex) or (variable.categorical and variable.centre):
        return False
    if encoder.is_feature(variable):
        return variable.levels == schema.feature(expression.text).levels
    made_of_numbers = [not schema.feature(name).levels for name in expression.columns()]
    if schema.is_complex or not made_of_numbers or not all(made_of_numbers):
        return False
    return variable.categorical == bool(variable.levels) and _rising_numbers(variable.levels)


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


def _is_number(estimate: float | str, is_complex: bool) -> bool:
    try:
        return cmath.isfinite(complex(estimate)) and (is_complex or not isinstance(estimate, str))
    except ValueError:
        return False
