"""Inverse prediction: the value of one input that gives a wanted answer, with bounds from inverting the interval."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field

from service.errors import Invalid, Notice, listed, quoted
from service.features.faults import faulty_rows, refuse_first
from service.features.schema import Feature
from service.model.decisions import Decision, EstimateField
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL, Interval, Prediction
from service.model.predictor import Predictor
from service.model.report import Scalar
from service.numerics.arrays import Array
from service.serving.decoding import from_objects, named_inputs
from service.tabular.schema import match_names

# The search looks at this many points in the training range, and then ever farther apart, to a million ranges out.
_POINTS, _OUTWARD = 1_025, 2.0 ** np.arange(-10, 20, 0.125)
# The days of the years 1 and 9999.
_DATES = -719_000, 2_932_000


class SolveRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"for": "temperature", "target": 30}]})

    feature: str = Field(alias="for", description="The number or date to solve for.")
    target: float = Field(allow_inf_nan=False, description="The prediction; of two classes, the second's probability.")
    row: dict[str, float | str | bool | None] = Field(default={}, description="The other features, and any keys.")
    interval: Interval | None = Field(
        default=None,
        description="`prediction` for one reading (the default, if the model has it) or `confidence` for a mean.",
    )
    level: float = Field(default=LEVEL, gt=0, lt=1)
    estimate: EstimateField = "median"


class Solution(BaseModel):
    estimate: Scalar = Field(description="A date is text.")
    lower: Scalar | None = Field(description="Null if the model has no intervals, or they set no bound on this side.")
    upper: Scalar | None
    interval: Interval | None = Field(description="The one that was inverted.")
    warnings: list[Notice]


def solve(model: FittedModel, request: SolveRequest) -> Solution:
    line = _Line(model, request)
    grid = line.grid()
    figures = line.figures(grid)
    if np.nanmin(figures[0]) == np.nanmax(figures[0]):
        raise line.none("in this row, the prediction does not depend on it.")
    gaps = figures - line.target
    estimate, warnings = _only_root(line, grid, gaps[0])
    bounds: list[float | None] = [None, None]
    if line.interval:
        # By how much the target lies outside each point's interval.
        outside = np.maximum(gaps[1], -gaps[2])
        bounds = [
            _bound(line, estimate, grid[side][::way], outside[side][::way])
            for side, way in ((grid < estimate, -1), (grid > estimate, 1))
        ]
        low, high = (-np.inf if bounds[0] is None else bounds[0]), (np.inf if bounds[1] is None else bounds[1])
        if None in bounds:
            message = f"The data do not bound {line.name} on both sides: the interval never leaves the target."
            warnings.append(Notice("unbounded", message))
        if ((outside <= 0) & line.is_in_range(grid) & ((grid < low) | (grid > high))).any():
            message = f"The interval also holds the target at values of {line.name} that are beyond these bounds."
            warnings.append(Notice("other_solutions", message))
    lower, upper = (None if bound is None else line.feature.show(bound) for bound in bounds)
    return Solution(
        estimate=line.feature.show(estimate), lower=lower, upper=upper, interval=line.interval, warnings=warnings
    )


class _Line:
    """A model's answers for one row, along one of its features."""

    def __init__(self, model: FittedModel, request: SolveRequest) -> None:
        self._model, self._request, self._predictor = model, request, Predictor(model)
        self.feature, self.target = _solvable(model, request.feature), request.target
        self.name, self._place = quoted(self.feature.name), model.schema.places[self.feature.name]
        # One reading of 0 or 1 says next to nothing.
        is_chance = model.gives_chances
        kinds: tuple[Interval, ...] = ("confidence",) if is_chance else ("prediction", "confidence")
        self.interval = request.interval or next((k for k in kinds if self._predictor.offers(k, request.level)), None)
        self._decision = Decision(request.estimate)
        self._decision.check(model)
        if any(match_names([self.feature.name], list(request.row))):
            raise Invalid("invalid_request", f"`row` gives {self.name}, which is what is solved for. Leave it out.")
        self._row = from_objects(
            self._predictor.inputs(self.interval), [request.row | {self.feature.name: self.feature.show(0.5)}]
        )
        keys = self._row.T[len(model.schema.inputs) : len(model.schema.features)]
        ends = model.extent.ranges[:, self._place, model.groups.keys.find(keys, 1).item()]
        # An imported model has no range.
        self._known = not np.isnan(ends).any()
        self._low, self._high = map(float, ends if self._known else (0, 1))

    def grid(self) -> Array:
        """Rising values, which also close in on 0 and -1, where logarithms end."""
        low, high = self._low, self._high
        steps, small = ((high - low) or 1) * _OUTWARD, (abs(low) or 1) * 0.5 ** np.arange(0, 50, 0.25)
        points = np.concatenate(
            [np.linspace(low, high, _POINTS), low - steps, high + steps, small, small * 2**10, small - 1, [0]]
        )
        points = np.unique(points.clip(*_DATES) if self.feature.type == "datetime" else points)
        # Points that only rounding parts would each seem a solution of their own.
        return np.asarray(points[np.append(True, np.diff(points) > 1e-9 * np.abs(points[1:]))])

    def is_in_range(self, points: Array) -> Array:
        slack = 1e-9 * (self._high - self._low)
        return np.asarray((self._low - slack <= points) & (points <= self._high + slack) | (not self._known))

    def predict(self, points: Array) -> Prediction:
        values, request = np.repeat(self._row, len(points), axis=0), self._request
        values[:, self._place] = points
        with np.errstate(all="ignore"):
            found = self._predictor.predict(values, self.interval, request.level)
            self._decision.apply(self._model, values, found, self.interval, request.level)
        return found

    def figures(self, points: Array) -> Array:
        """The prediction and any bounds: 3 × points, with NaN where there is no answer."""
        found = self.predict(points)
        if (faulty := faulty_rows(found.faults, len(points))).all() and len(points) > 1:
            refuse_first(found.faults, lambda _: "In `row`")
        middle = found.values if found.probabilities is None else found.probabilities[:, 1]
        figures = np.array([middle, *(middle if bound is None else bound for bound in (found.lower, found.upper))])
        return np.where(faulty, np.nan, figures)

    def gap(self, point: float, of_interval: bool = False) -> float:
        middle, lower, upper = self.figures(np.array([point]))[:, 0] - self.target
        return float(np.nan_to_num(max(lower, -upper) if of_interval else middle))

    def none(self, reason: str) -> Invalid:
        return Invalid("no_solution", f"No single value of {self.name} gives {self.target:.6g}: {reason}")


def _solvable(model: FittedModel, name: str) -> Feature:
    (feature,) = named_inputs(model.schema, [name], "for")
    if feature.type not in ("number", "datetime") or len(model.classes) > 2 or model.schema.is_complex:
        detail = "This solves for a number or a date, in a model of a real number or of two classes."
        raise Invalid("not_solvable", f"{detail} {quoted(feature.name)} is of type {feature.type}.")
    return feature


def _only_root(line: _Line, grid: Array, gaps: Array) -> tuple[float, list[Notice]]:
    """The one solution in the training range or, failing any there, the one outside it."""
    # Far out, rounding meets a target that the curve only approaches.
    kept = (gaps != 0) | line.is_in_range(grid)
    grid, gaps = grid[kept], gaps[kept]
    crossings = np.flatnonzero(np.sign(gaps[:-1]) * np.sign(gaps[1:]) < 0)
    # Of very many, those near the training range are enough to tell.
    crossings = crossings[np.argsort(~line.is_in_range(grid[crossings]), stable=True)[:12]]
    found = [(_crossing(line.gap, grid[at], grid[at + 1]), abs(gaps[at] - gaps[at + 1])) for at in crossings]
    roots = np.sort([*grid[gaps == 0], *(root for root, rise in found if abs(line.gap(root)) <= 1e-4 * rise)])
    if not len(roots):
        if found:
            raise line.none(f"the prediction jumps past it at {line.feature.show(found[0][0])}.")
        near = line.is_in_range(grid) & ~np.isnan(gaps)
        seen = line.figures(grid[near if near.any() else ~np.isnan(gaps)])[0]
        raise line.none(f"the prediction never reaches it. In range it runs from {seen.min():.6g} to {seen.max():.6g}.")
    roots = roots[inside] if (inside := line.is_in_range(roots)).any() else roots
    if len(roots) > 1:
        shown = (f"{root:.6g}" if line.feature.type == "number" else line.feature.show(root) for root in roots)
        raise line.none(f"several do, such as {listed(shown, 4)}.")
    warnings = [Notice(n.code, n.message.replace("Row 1", "The solution")) for n in line.predict(roots).warnings]
    return roots.item(), warnings


def _bound(line: _Line, start: float, points: Array, outside: Array) -> float | None:
    """Where the interval first leaves the target, along these points from the solution."""
    if not len(left := np.flatnonzero(outside > 0)):
        return None
    inner = points[left[0] - 1] if left[0] else start
    return _crossing(partial(line.gap, of_interval=True), inner, points[left[0]])


def _crossing(gap: Callable[[float], float], inner: float, outer: float) -> float:
    """Where the gap changes sign. It may jump there, or be zero along a stretch, whose far end then counts."""
    far = np.sign(gap(outer))
    if gap(inner) * far > 0:
        return float(inner)
    return float(
        scipy.optimize.brentq(
            lambda x: gap(x) or -far * 1e-300, inner, outer, xtol=1e-14 * abs(outer - inner), maxiter=500, disp=False
        )
    )
