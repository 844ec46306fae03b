"""What a model is made of: variables, the effects that combine them, and the terms that those come to."""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, repeat
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from service.features.formula_syntax import quoted_name
from service.features.frozen import Frozen
from service.features.functions.registry import FUNCTIONS
from service.features.schema import Feature, number_text
from service.features.terms import NONE, Expansion, TermTable
from service.features.transforms import Expression
from service.numerics.arrays import Array
from service.numerics.smoothing.priors import Axis

INTERCEPT = "(intercept)"
MISSING_LEVEL = "(missing)"


class Variable(Frozen, frozen=True, gc=False):
    """A feature, or an expression of features, with what training learned about it."""

    name: str
    expression: Expression
    categorical: bool = False
    levels: tuple[str, ...] = ()
    reference: str | None = None
    """The baseline level, if it is not the first."""
    centre: complex = 0.0
    """Near the mean, with few bits, so that subtracting it seldom rounds."""

    @staticmethod
    def of(feature: Feature) -> "Variable":
        name = feature.name
        return Variable(name, Expression("column", (), (), name), feature.type == "category", feature.levels)

    @property
    def baseline(self) -> int:
        return self.levels.index(self.reference) if self.reference in self.levels else 0

    @property
    def axis(self) -> Axis | None:
        """Of a smooth, whose levels are that axis' cells. Its value may lie between two of them."""
        return self.expression.axis

    @property
    def unsmoothed(self) -> Expression:
        """What a smooth is of; for any other variable, its own expression."""
        return self.expression.arguments[0] if self.axis else self.expression

    def with_cells(self, levels: tuple[str, ...] = ()) -> "Variable":
        """A smooth with its cells as levels: its knots or else these `levels`, and any for a gap."""
        axis = self.axis
        assert axis
        known = levels if axis.knots is None else tuple(map(number_text, axis.knots.tolist()))
        return self._replace(levels=known + (MISSING_LEVEL,) * axis.gap)


class Component(NamedTuple):
    """One of the things that an effect multiplies: a variable and its powers, a category, or a spline's columns."""

    variables: tuple[int, ...]
    degree: int = 1
    all_levels: bool = False
    """A category keeps its baseline too, as where R finds nothing else that stands for that level."""


Effect = tuple[Component, ...]
"""What a formula calls a term, such as `area:district`. It has a `Term` for each choice among its components."""


class Factor(NamedTuple):
    """A variable in a product."""

    variable: int
    level: int | None = None
    """For a category: the factor is 1 on this level and 0 elsewhere."""


Term = tuple[Factor, ...]
"""A column of the design matrix. The empty product is the constant; x^3 is the same factor three times."""


class SmoothTerms(NamedTuple):
    """An effect of smooths, which has a term for every cell of its table."""

    effect: int
    variables: tuple[int, ...]
    shape: tuple[int, ...]
    terms: slice


def term_key(term: Iterable[Factor]) -> Term:
    """The same for a:b as for b:a."""
    return tuple(sorted(term))


@dataclass(frozen=True)
class ModelSpec:
    """The terms of a model and what it predicts, whether they were given as a formula or as `features`."""

    variables: tuple[Variable, ...]
    effects: tuple[Effect, ...]
    response: Variable
    """The target on the scale that is fitted."""
    intercept: bool = True
    offset: Variable | None = None
    """Added to the linear predictor as it is."""
    centred_products: bool = True
    """Powers and products may be of x - centre rather than of x, as the solver gives the same fit for either."""

    def __getstate__(self) -> dict[str, Any]:
        # The cached terms are far larger than what they are made from.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def table(self) -> TermTable:
        """The terms. The constant is always the first, even in a model that does not use it."""
        return self._expansion.table([0 if v.reference is None else v.baseline for v in self.variables])

    @cached_property
    def terms(self) -> list[Term]:
        """The same, one by one."""
        table = self.table
        return [
            tuple(Factor(at, None if level == NONE else level) for at, level in zip(*term, strict=True) if at != NONE)
            for term in zip(table.variables.tolist(), table.levels.tolist(), strict=True)
        ]

    @cached_property
    def effect_terms(self) -> list[list[int]]:
        """For each effect, the positions of its terms."""
        ends = self.table.effects.searchsorted(range(len(self.effects) + 1)).tolist()
        return list(map(list, map(range, ends, ends[1:])))

    @property
    def has_smooths(self) -> bool:
        return any(variable.categorical and variable.axis for variable in self.variables)

    @cached_property
    def smooths(self) -> list[SmoothTerms]:
        found = []
        for at, effect in enumerate(self.effects if self.has_smooths else ()):
            variables = tuple(part.variables[0] for part in effect)
            if self.variables[variables[0]].axis:
                first, shape = (
                    int(self.table.effects.searchsorted(at)),
                    tuple(len(self.variables[v].levels) for v in variables),
                )
                found.append(SmoothTerms(at, variables, shape, slice(first, first + math.prod(shape))))
        return found

    @cached_property
    def plain_terms(self) -> Array:
        """The terms that are of no smooth, the constant first."""
        return np.flatnonzero(~np.isin(self.table.effects, [smooth.effect for smooth in self.smooths]))

    @cached_property
    def positions(self) -> dict[Term, int]:
        """By `term_key`."""
        return {term_key(term): at for at, term in enumerate(self.terms)}

    @cached_property
    def names(self) -> list[str]:
        levels = [variable.levels for variable in self.variables]
        names = [INTERCEPT, *self.table.names([variable.name for variable in self.variables], levels)[1:]]
        if len(set(names)) == len(names):
            return names
        # A column may be named like a term: a:b, x^2 or log(x).
        labels = [quoted_name(v.name) if v.expression.function == "column" else v.name for v in self.variables]
        counts, seen = Counter(names), Counter[str]()
        for at, quoted in enumerate(self.table.names(labels, levels)):
            name = quoted if at and counts[names[at]] > 1 else names[at]
            seen[name] += 1
            names[at] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return names

    @property
    def variables_and_offset(self) -> tuple[Variable, ...]:
        return (*self.variables, self.offset) if self.offset else self.variables

    @property
    def constant(self) -> complex:
        """What centring took from the intercept."""
        return self.response.centre - (self.offset.centre if self.offset else 0)

    @property
    def is_plain_target(self) -> bool:
        return self.response.expression.function == "column"

    def count_terms(self) -> int:
        """How many there are at most besides the constant, without listing them."""
        return self._expansion.count

    def effect_name(self, effect: Effect) -> str:
        def name(component: Component) -> str:
            variable = self.variables[component.variables[0]]
            if variable.expression.function == "part":
                return variable.expression.arguments[0].text
            return variable.name if component.degree == 1 else f"poly({variable.name}, {component.degree})"

        return ":".join(map(name, effect))

    @cached_property
    def sources(self) -> list[list[str]]:
        """For each variable, the features that it is made from."""
        return [variable.expression.columns() for variable in self.variables]

    def columns(self) -> list[str]:
        """Every feature that the terms or the offset use."""
        offset = self.offset.expression.columns() if self.offset else []
        return list(dict.fromkeys(chain(*self.sources, offset)))

    @cached_property
    def learners(self) -> list[Expression]:
        """The calls whose constants come from the training rows, as a spline's knots do."""
        steps = dict.fromkeys(step for variable in self.variables for step in variable.expression.walk())
        return [step for step in steps if step.function in FUNCTIONS and FUNCTIONS[step.function].learns]

    def learned(self, sample: Callable[[Expression], Array]) -> "ModelSpec":
        """The spec with those constants learned. `sample` gives an expression's values on the training rows."""
        calls = {
            call: call._replace(
                constants=FUNCTIONS[call.function].learn(call.constants, sample(call.arguments[0]), call.text)
            )
            for call in self.learners
        }
        if not calls:
            return self
        spec = self.replaced(calls.get)
        return replace(spec, variables=tuple(v.with_cells() if v.axis else v for v in spec.variables))

    def replaced(self, change: Callable[[Expression], Expression | None]) -> "ModelSpec":
        """The spec with `Expression.replaced` applied to its variables and its offset."""

        def changed(variable: Variable) -> Variable:
            return variable._replace(expression=variable.expression.replaced(change))

        variables, offset = tuple(map(changed, self.variables)), changed(self.offset) if self.offset else None
        return replace(self, variables=variables, offset=offset)

    @cached_property
    def recurring(self) -> set[str]:
        """The features that it uses only through what comes round again, such as a date's weekday."""

        def ranged(expression: Expression) -> set[str]:
            if expression.function in FUNCTIONS and FUNCTIONS[expression.function].recurs:
                return set()
            return (
                {expression.text}
                if expression.function == "column"
                else set().union(*map(ranged, expression.arguments))
            )

        variables = [variable.expression for variable in self.variables_and_offset]
        return set(self.columns()).difference(*map(ranged, variables))

    def without(self, dropped: Container[int]) -> "ModelSpec":
        """Without these variables, and the effects that have one."""
        effects = [e for e in self.effects if not any(at in dropped for part in e for at in part.variables)]
        kept = sorted({at for effect in effects for part in effect for at in part.variables})
        places = {old: new for new, old in enumerate(kept)}
        return replace(
            self,
            variables=tuple(self.variables[at] for at in kept),
            effects=tuple(
                tuple(part._replace(variables=tuple(map(places.__getitem__, part.variables))) for part in effect)
                for effect in effects
            ),
        )

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self.effects, [len(v.levels) if v.categorical else NONE for v in self.variables])


def shorthand_effects(
    features: Sequence[Feature], intercept: bool, degree: int, interactions: bool
) -> tuple[Effect, ...]:
    """What `degree` and `interactions` stand for, over a variable for each feature."""
    # As in R: without an intercept, the first category keeps its baseline, or that level would be held at 0.
    whole = None if intercept else next((at for at, f in enumerate(features) if f.type == "category"), None)
    alone = list(zip(range(len(features))))
    degrees = [1 if feature.type in ("boolean", "category") else degree for feature in features]
    effects: list[Effect] = list(zip(map(Component, alone, degrees, map(eq, range(len(features)), repeat(whole)))))
    if interactions:
        effects += combinations(map(Component, alone), 2)
    return tuple(effects)
