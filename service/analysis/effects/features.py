"""Each feature's average effect: its slope, or each level against the baseline.

Moving one feature changes only the terms that have it, so only those are encoded again.
"""

from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from service.analysis.effects.means import Cell, Curve, Means, Sums
from service.analysis.effects.scenarios import to_own
from service.errors import Notice, listed, quoted
from service.features.encoder import Encoded, Encoder
from service.features.faults import RowFault
from service.features.functions.registry import FUNCTIONS
from service.features.schema import Feature
from service.features.spec import ModelSpec
from service.features.transforms import Expression
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.serving.decoding import named_inputs

_MOST_LEVELS = 100
# Of a central difference, as a share of the feature's scale. Rounding and curvature then each cost about 1e-10.
_STEP = 2e-6
# These bend ever more sharply towards zero, so their scale is the value itself.
_STEEP = {"log", "log1p", "log2", "log10", "sqrt", "/", "^"}


class _Asked(NamedTuple):
    """A feature, and where its quantities start."""

    feature: Feature
    first: int
    levels: dict[str, float]
    """The value of each level, the baseline first. Empty for a slope."""


class FeatureEffects:
    """A quantity for each numeric feature, and for each level of the others but their baseline."""

    reads_target, has_errors, is_lognormal = False, True, False
    replaced = frozenset[str]()

    def __init__(self, model: FittedModel, names: list[str]) -> None:
        self._asked, self.labels, large = list[_Asked](), list[dict[str, str | None]](), []
        self._parts, uses = cache(_parts), _uses(model.spec)
        for feature in named_inputs(model.schema, list(dict.fromkeys(names)), "feature") or model.schema.inputs:
            levels = _levels(feature, model.spec, uses.get(feature.name, []))
            if feature.name in model.report.absorbed or (len(levels) > _MOST_LEVELS and not names):
                large.append(feature.name)
                continue
            self._asked.append(_Asked(feature, len(self.labels), levels))
            baseline, *others = levels or (None, None)
            self.labels += [{"feature": feature.name, "level": level, "baseline": baseline} for level in others]
        message = (
            f"Left out, as absorbed or of over {_MOST_LEVELS} levels: {listed(large)}. POST compares any two levels."
        )
        self.warnings = [Notice("many_levels", message)] if large else []

    def __call__(self, means: Means, cell: Cell) -> Sums:
        sums = means.zeros(len(self.labels))
        if sums.faults:
            return sums
        rows, faults = means.encode(cell.columns, len(cell.counts))
        base, parts = _Base(means, cell, rows, sums), self._parts(means)
        for asked in self._asked:
            if part := parts.get(asked.feature.name):
                (base.add_levels if asked.levels else base.add_slope)(asked, part)
        for quantity in range(len(self.labels)) if faults else ():
            sums.note(quantity, faults)
        return sums


class _Part:
    """What depends on one feature in a fit: its variables, and the terms that have them."""

    def __init__(self, encoder: Encoder, place: int, variables: list[int]) -> None:
        self._whole, self._variables, self.place = encoder, variables, place
        self.feature, spec = encoder.schema.features[place], encoder.spec
        expressions = [
            variable.expression for variable in (*(spec.variables[at] for at in variables), spec.offset) if variable
        ]
        self.steps = [step for each in expressions for step in each.walk() if self.feature.name in step.columns()]

    @cached_property
    def straight_term(self) -> int | None:
        """Its term, if it enters the model as itself and in no other way."""
        table = self._whole.spec.table
        terms = np.flatnonzero((table.variables[..., None] == self._variables[:1]).any(axis=(1, 2)))
        return int(terms[0]) if len(self.steps) == len(terms) == 1 and table.orders[terms[0]] == 1 else None

    @cached_property
    def encoding(self) -> tuple[Encoder, Array]:
        """An encoder of its terms, with the simpler ones that their centring rests on; and where those stand."""
        spec = self._whole.spec
        effects = ({at for part in effect for at in part.variables} for effect in spec.effects)
        others = set(range(len(spec.variables))).difference(*(e for e in effects if not e.isdisjoint(self._variables)))
        terms = np.flatnonzero(~np.isin(spec.table.variables, list(others)).any(axis=1))
        return replace(self._whole, spec=spec.without(others)), terms


class _Base:
    """A cell's rows as they are, from which one feature at a time is moved. It adds what that does to `sums`."""

    def __init__(self, means: Means, cell: Cell, rows: Encoded, sums: Sums) -> None:
        self._means, self._cell, self._design, self._sums = means, cell, rows.design, sums
        self._eta, self._offset = means.linear_predictor(rows), rows.offset

    def add_levels(self, asked: _Asked, part: _Part) -> None:
        counts, terms, found = self._cell.counts, part.encoding[1], []
        rest = self._eta - self._encoded(part, self._cell.columns[part.place])[1]
        for value in asked.levels.values():
            faults = to_own(column := np.full(len(counts), value), asked.feature, part.feature)
            rows, share, undefined = self._encoded(part, column)
            curve = self._means.curve(rest + share, rows.offset)
            gradient = self._design.adjoint_times(pull := curve.slope * counts)
            gradient[terms] = rows.design.adjoint_times(pull)
            found.append((np.dot(curve.mean, counts), gradient, faults + undefined + self._refused(part, column)))
        (total, gradient, faults), sums = found[0], self._sums
        for quantity, level in enumerate(found[1:], asked.first):
            sums.values[quantity], sums.gradients[quantity] = level[0] - total, level[1] - gradient
            sums.note(quantity, faults + level[2])

    def add_slope(self, asked: _Asked, part: _Part) -> None:
        sums, at, name, x = self._sums, asked.first, quoted(part.feature.name), self._cell.columns[part.place]
        low, high = part.feature.minimum, part.feature.maximum
        scale = 1.0 if low is None or high is None else high - low
        if not scale or any(map(_jumps, part.steps)):
            cause = (
                "enters the model in steps, so it has no slope. POST compares two values"
                if scale
                else "never varied in training"
            )
            sums.faults[at] = Notice("not_estimable", f"{name} {cause}.")
            return
        sums.note(at, self._refused(part, x + scale) if self._means.refuses_rows else [])
        if self._eta.ndim == 1 and (term := part.straight_term):
            coefficient, (rise, gradient) = self._means.linear.coefficients[term], self._per_unit
            sums.values[at], sums.gradients[at] = coefficient * rise, coefficient * gradient
            sums.gradients[at, term] += rise
            return
        steep = any(step.function in _STEEP for step in part.steps)
        step = _STEP * (np.minimum(np.where(x == 0, 1, np.abs(x)), scale) if steep else scale)
        ends = np.array([x + step, x - step])
        if self._means.model.spec.smooths:
            # A curve is level beyond the data, which must not halve the slope of the rows at its ends.
            ends = np.where(x == np.clip(x, low, high), np.clip(ends, low, high), ends)
        (above, upper, too_high), (below, lower, too_low) = (self._encoded(part, end) for end in ends)
        sums.note(at, too_high + too_low)
        # A gap that the model takes as it is has no slope.
        counts, curve = np.nan_to_num(self._cell.counts / (ends[0] - ends[1])), self._curve
        change, pull = upper - lower, curve.slope * counts
        if change.ndim == 2:
            sums.values[at] = np.dot(curve.mean * (change - (curve.mean * change).sum(axis=0)), counts)
            return
        sums.values[at] = np.dot(change, pull)
        sums.gradients[at] = 0 if curve.bend is None else self._design.adjoint_times(curve.bend * change * counts)
        sums.gradients[at, part.encoding[1]] += above.design.adjoint_times(pull) - below.design.adjoint_times(pull)

    @cached_property
    def _curve(self) -> Curve:
        return self._means.curve(self._eta, self._offset)

    @cached_property
    def _per_unit(self) -> tuple[float, Array]:
        """The sum of the means' slopes in the linear predictor, and its gradient. All straight terms share them."""
        counts, (_, slope, bend) = self._cell.counts, self._curve
        return np.dot(slope, counts), np.zeros(self._design.width) if bend is None else self._design.adjoint_times(
            bend * counts
        )

    def _with(self, part: _Part, column: Array) -> list[Array]:
        return [*self._cell.columns[: part.place], column, *self._cell.columns[part.place + 1 :]]

    def _encoded(self, part: _Part, column: Array) -> tuple[Encoded, Array, list[RowFault]]:
        """The part's terms with these values of its feature, and their share of the linear predictor."""
        encoder, terms = part.encoding
        rows, faults = encoder.encode(self._with(part, column), len(column))
        share = rows.design.times(self._means.linear.coefficients[..., terms])
        return rows, share if rows.offset is None else share + rows.offset, faults

    def _refused(self, part: _Part, column: Array) -> list[RowFault]:
        faults = self._means.encode(self._with(part, column), len(column))[1] if self._means.refuses_rows else []
        return [fault for fault in faults if fault.code == "not_estimable"]


def _uses(spec: ModelSpec) -> dict[str, list[int]]:
    """The variables that are made from each feature."""
    uses: dict[str, list[int]] = {}
    for at, names in enumerate(spec.sources):
        for name in names:
            uses.setdefault(name, []).append(at)
    return uses


def _parts(means: Means) -> dict[str, _Part]:
    encoder, uses = means.model.encoder, _uses(means.model.spec)
    return {name: _Part(encoder, place, uses.get(name, [])) for name, place in encoder.schema.places.items()}


def _levels(feature: Feature, spec: ModelSpec, variables: list[int]) -> dict[str, float]:
    """A category's levels, a boolean's, or those of a number under `C`."""
    used = (spec.variables[at] for at in variables)
    factor = next((v for v in used if v.levels and v.expression.function == "column"), None)
    values = {level: float(at) for at, level in enumerate(feature.labels)} or {
        level: float(level) for level in (factor.levels if factor else ())
    }
    baseline = factor.levels[factor.baseline] if factor else None
    return {level: values[level] for level in sorted(values, key=lambda level: level != baseline)}


def _jumps(step: Expression) -> bool:
    function = FUNCTIONS.get(step.function)
    return step.is_condition or bool(function and function.takes_dates)
