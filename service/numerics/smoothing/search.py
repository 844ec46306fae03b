"""Finds an additive model's knots, family and pairs, on a sample of the rows that fits in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.numerics.arrays import Array
from service.numerics.design import Block, Design
from service.numerics.families import Family, NegativeBinomial
from service.numerics.grids import Grid, Places
from service.numerics.methods.cached_blocks import CachedBlocks
from service.numerics.smoothing.columns import Columns
from service.numerics.smoothing.family_choice import best_family
from service.numerics.smoothing.fit import (
    Fitter,
    SmoothFit,
    flat_start,
    may_be_overdispersed,
    with_theta,
    working_rows,
)
from service.numerics.smoothing.pairs import Screen, earning, least_evidence
from service.numerics.smoothing.priors import Axis, Margin, Prior, main_prior, margin, pair_prior, spread_knots
from service.numerics.smoothing.reml import ROUGH
from service.numerics.smoothing.steps import step_knots

# These were chosen on the tables of benchmarks/additive.py, where the error changes little around them.
_KNOTS_AT_2000_ROWS, _MOST_KNOTS, _PAIR_KNOTS = 32, 40, 12
_TAIL_ROWS, _TAIL_SHARE = 15, 0.02
_CAUTION_A_FEATURE, _MOST_CAUTION = 2.0, 2.0
_ROUNDS, _PAIRS_A_ROUND = 3, 12
_MOST_PAIR_CELLS = 280
# The screen cannot see how much of a pair the other effects already hold, so it errs low.
# A pair is tried at this share of the bar.
_WORTH_TRYING = 0.3
# A pair with a short side takes the other at its full detail, up to this many cells.
_DETAILED_PAIR_CELLS = 200
# The time of a fit grows as the cube of its columns, and that of the screen as the square of its variables.
_CURVE_CELLS = 1_500
_MOST_SCREENED = 100
# Enough to tell families apart.
_TRIAL_ROWS = 5_000
# With fewer rows a feature than this, leave-one-out errors are too small, and folds take their place.
_ROWS_A_FEATURE, _FOLDS = 3, 5


@dataclass(frozen=True)
class Input:
    """A variable on the sample's rows, and what is known of it on all the rows."""

    values: Array
    """Numbers, or positions among the levels. NaN is missing."""
    levels: int
    """Zero for a number."""
    gaps: bool
    ends: tuple[float, ...] = ()
    """A number's least and greatest value, which a sample may have missed."""

    def axis(self, most_knots: int, to_the_ends: bool) -> Axis:
        """Its knots lie in the `inner` range, but for two that may take them `to_the_ends`."""
        if self.levels:
            return Axis(None, self.levels, self.gaps)
        (distinct, counts), (low, high) = self._distinct, self.inner
        inside = (low <= distinct) & (distinct <= high)
        knots = spread_knots(distinct[inside], counts[inside], most_knots)
        knots = np.union1d(knots, distinct[[0, -1]]) if to_the_ends else knots
        return Axis(knots, len(knots), self.gaps)

    @cached_property
    def inner(self) -> tuple[float, float]:
        """The range without its few most extreme rows, which could otherwise bend a curve all by themselves."""
        distinct, counts = self._distinct
        below = counts.cumsum()
        spare = min(_TAIL_ROWS, below[-1] * _TAIL_SHARE) * (len(distinct) > _PAIR_KNOTS)
        low, high = below.searchsorted(spare, "right"), below.searchsorted(below[-1] - spare)
        return (distinct[low], distinct[high]) if high > low + 2 else (-np.inf, np.inf)

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        known = np.append(self.values[~np.isnan(self.values)], self.ends)
        return np.unique(known if len(known) else [0.0], return_counts=True)


class Side(NamedTuple):
    """One variable of an effect."""

    input: int
    axis: Axis


@dataclass(frozen=True)
class Structure:
    """An additive model's effects, each variable's own first and then the pairs, with their fit to the sample."""

    effects: list[tuple[Side, ...]]
    fit: SmoothFit
    sample: Block
    """Under those effects' terms, which follow the constant in order."""
    target_ends: tuple[float, float]
    held_out: Array | None
    """With few rows for its features: each row's linear predictor by a fit that never saw it."""


@dataclass(frozen=True)
class _Effect:
    sides: tuple[Side, ...]
    places: tuple[Places, ...]
    prior: Prior


@dataclass(frozen=True)
class Search:
    """The search on one sample."""

    inputs: Sequence[Input]
    rows: Block
    """The target, weights and offset. Its design plays no part."""
    target_ends: tuple[float, float]
    """The target's least and greatest value in all the rows."""
    binned: bool
    """The fit will be done again on more rows, so rough curvatures serve."""

    def run(self, family: Family | None, most_pairs: int, most_terms: int) -> Structure:
        """A None family is chosen."""
        numbers = sum(not each.levels for each in self.inputs)
        knots = min(int(_KNOTS_AT_2000_ROWS * (len(self.rows.y) / 2_000) ** 0.25), _MOST_KNOTS)
        knots = max(min(knots, _CURVE_CELLS // max(numbers, 1)), 2)
        effects = [self._main(at, each.axis(knots, True)) for at, each in enumerate(self.inputs)]
        sample = self._block(effects)
        if family:
            fit = self._fit(effects, sample, family)
            fit = with_theta(self._fitter(family, sample), fit) if isinstance(family, NegativeBinomial) else fit
        else:
            trial = sample.thinned(_TRIAL_ROWS)
            fit = best_family(lambda each, start: self._fit(effects, sample, each, start), trial, self.target_ends[0])
        effects, fit = self._with_steps(effects, fit, most_terms)
        if most_pairs:
            effects, fit = self._with_pairs(effects, fit, most_pairs, most_terms)
        sample = self._block(effects)
        is_short = _FOLDS**2 <= len(sample.y) < _ROWS_A_FEATURE * len(self.inputs)
        held_out = self._held_out(effects, sample, fit.family) if is_short else None
        return Structure([effect.sides for effect in effects], fit, sample, self.target_ends, held_out)

    def _held_out(self, effects: list[_Effect], sample: Block, family: Family) -> Array:
        """Each fold's linear predictors with the variances chosen anew, as choosing them fits some of the noise."""
        eta, folds = np.empty(len(sample.y)), np.arange(len(sample.y)) % _FOLDS
        for fold in range(_FOLDS):
            fit = self._fit(effects, sample.take(np.flatnonzero(folds != fold)), family)
            eta[folds == fold] = sample.linear_predictor(fit.coefficients)[folds == fold]
        return eta

    def _with_steps(self, effects: list[_Effect], fit: SmoothFit, most_terms: int) -> tuple[list[_Effect], SmoothFit]:
        """The curves with two more knots at each jump that the residuals show, and their fit."""
        scores, weights = self._residuals(effects, fit)
        finer = list(effects)
        for at, each in enumerate(self.inputs):
            axis = effects[at].sides[0].axis
            if axis.knots is not None and len(
                more := step_knots(axis.knots.clip(*each.inner), each.values, scores, weights)
            ):
                knots = np.union1d(axis.knots, more)
                finer[at] = self._main(at, Axis(knots, len(knots), axis.gap))
        sample = self._block(finer)
        if not fit.columns.width < sample.design.width <= most_terms:
            return effects, fit
        return finer, self._fit(finer, sample, fit.family)

    def _residuals(self, effects: list[_Effect], fit: SmoothFit) -> tuple[Array, Array]:
        """Each row's score over the root of the dispersion, and its working weight."""
        sample = self._block(effects)
        scores, weights = working_rows(fit.family, sample, sample.linear_predictor(fit.coefficients))
        return scores / np.sqrt(fit.posterior.dispersion), weights

    def _with_pairs(
        self, mains: list[_Effect], fit: SmoothFit, most: int, most_terms: int
    ) -> tuple[list[_Effect], SmoothFit]:
        """Each round fits the pairs that the residuals point to, and keeps those that earn their place."""
        freedom = np.array([fit.posterior.freedom[span].sum() for span in fit.columns.spans])
        screened = [at for at in np.argsort(-freedom, kind="stable").tolist() if mains[at].places[0].size > 1]
        coarse = [self._main(at, self.inputs[at].axis(_PAIR_KNOTS, False)) for at in sorted(screened[:_MOST_SCREENED])]
        if len(coarse) < 2:
            return mains, fit
        alone = [grid.times(fit.coefficients[grid.terms]) for grid in self._block(mains).design.grids]
        screen = Screen.of([each.places[0] for each in coarse], [self._margin(each, alone) for each in coarse])
        sizes = np.array([each.prior.cells for each in coarse])
        untried, effects = np.triu(np.outer(sizes, sizes) <= _MOST_PAIR_CELLS, 1), mains
        for _ in range(_ROUNDS):
            evidence = screen.evidence(*self._residuals(effects, fit))[untried]
            if not len(evidence):
                break
            least = least_evidence(evidence, len(effects) - len(mains))
            best = [at for at in np.argsort(-evidence)[:_PAIRS_A_ROUND] if evidence[at] > _WORTH_TRYING * least]
            tried, room = list(effects), most_terms - fit.columns.width
            for first, second in np.argwhere(untried)[best].tolist():
                pair, untried[first, second] = self._pair(mains, alone, coarse[first], coarse[second]), False
                if pair.prior.cells <= room:
                    tried, room = [*tried, pair], room - pair.prior.cells
            if len(tried) == len(effects):
                break
            wider = self._refit(tried, fit, range(len(effects)))
            kept = [*range(len(mains)), *earning(wider, len(mains), least, most)]
            if kept == list(range(len(effects))):
                break
            effects = [tried[at] for at in kept]
            fit = wider if len(kept) == len(tried) else self._refit(effects, wider, kept)
        return effects, fit

    def _main(self, at: int, axis: Axis) -> _Effect:
        places = axis.places(axis.positions(self.inputs[at].values))
        return _Effect((Side(at, axis),), (places,), main_prior(axis, self._shares(places), self.inputs[at].inner))

    def _pair(self, mains: list[_Effect], alone: list[Array], *sides: _Effect) -> _Effect:
        short, long = sorted(sides, key=lambda side: side.prior.cells)
        detailed = mains[long.sides[0].input]
        if detailed.prior.cells * short.prior.cells <= _DETAILED_PAIR_CELLS:
            sides = tuple(detailed if side is long else side for side in sides)
        first, second = sides
        prior = pair_prior(self._margin(first, alone), self._margin(second, alone))
        return _Effect(first.sides + second.sides, first.places + second.places, prior)

    def _margin(self, main: _Effect, alone: list[Array]) -> Margin:
        """`alone` has each input's own effect on the rows."""
        (side,), (places,) = main.sides, main.places
        shares = self._shares(places)
        return margin(side.axis, shares, self._shares(places, alone[side.input]) / shares.clip(1e-300))

    def _shares(self, places: Places, values: Array | float = 1.0) -> Array:
        """Each cell's share of the rows' weight, or of the mean of these values."""
        weights = np.ones(len(self.rows.y)) if self.rows.weights is None else self.rows.weights
        return Grid(0, (places,)).sums(values * weights / weights.sum())

    def _block(self, effects: list[_Effect]) -> Block:
        *firsts, width = np.cumsum([1, *(effect.prior.cells for effect in effects)]).tolist()
        grids = tuple(Grid(first, effect.places) for first, effect in zip(firsts, effects, strict=True))
        return replace(self.rows, design=Design(width, np.ones((1, len(self.rows.y))), np.array([0]), (), grids))

    def _fit(self, effects: list[_Effect], sample: Block, family: Family, like: SmoothFit | None = None) -> SmoothFit:
        """The fit from no effects at all, or from one `like` it under another family with the same link."""
        if like:
            information = working_rows(family, sample, sample.linear_predictor(like.coefficients))[1].sum()
            variances = like.posterior.variances * like.gram[0, 0] / information
            return self._fitter(family, sample).fit(family, like.columns, like.posterior.coefficients, variances)
        columns = _columns(effects, sample)
        return self._fitter(family, sample).fit(family, columns, flat_start(family, columns, sample))

    def _refit(self, effects: list[_Effect], before: SmoothFit, kept: Sequence[int]) -> SmoothFit:
        """The fit of effects that begin with those `kept` of an earlier fit."""
        sample, found = self._block(effects), before.posterior
        columns = _columns(effects, sample)
        components = np.split(found.variances, np.cumsum([len(prior.shapes) for prior in before.columns.priors]))
        known = np.concatenate([found.coefficients[:1], *(found.coefficients[before.columns.spans[at]] for at in kept)])
        # What faded out under more noise gets another chance.
        variances = np.maximum(np.concatenate([components[at] for at in kept]), 0.1 / before.gram[0, 0])
        variances = np.pad(variances, (0, len(columns.shapes) - len(variances)), constant_values=np.nan)
        return self._fitter(before.family, sample).fit(
            before.family, columns, np.pad(known, (0, columns.count - len(known))), variances
        )

    def _fitter(self, family: Family, sample: Block) -> Fitter:
        # With more variances to choose than rows, some choice of them would fit the noise exactly.
        caution = ROUGH.caution + min(_CAUTION_A_FEATURE * len(self.inputs) / len(sample.y), _MOST_CAUTION)
        precision = replace(ROUGH, caution=caution)
        return Fitter(
            CachedBlocks([sample]), len(sample.y), precision, self.binned, may_be_overdispersed(family, sample)
        )


def _columns(effects: list[_Effect], sample: Block) -> Columns:
    firsts = tuple(grid.first for grid in sample.design.grids)
    return Columns(sample.design.width, np.array([0]), firsts, tuple(effect.prior for effect in effects))
