"""Autoregressions of one differencing, for a batch of series: every candidate from one Gram matrix a series."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from service.numerics.arrays import Array
from service.numerics.timeseries.panel import lagged, recency
from service.numerics.timeseries.stationarity import is_stationary

# As many steps as stay in the processor's cache with a dozen or two terms.
_CACHED_STEPS = 8_000
# Added to the Gram matrix's diagonal as a share of it, so that dependent terms share a coefficient.
_RIDGE = 1e-12
# Fits that leave less than this share of the sum of squares are all exact, and the smallest of them wins.
_EXACT = 1e-9
# Occam's window: a candidate with less than this share of the best one's weight is left out.
_WINDOW = 0.1
# Changes more persistent than this, summed over their lags, would make a trend accelerate for years.
_MOST_PERSISTENCE = 0.95
# Real series change their ways, so a row counts less by e for each third of the series, or 80 steps, that follow it.
_MEMORY_SHARE, _SHORTEST_MEMORY = 1 / 3, 80


@dataclass(frozen=True)
class Search:
    """The candidates to try. They regress z[t] - z[t - difference], or z itself where `difference` is 0, on its own
    first few `lags`, with or without the `seasonal_lags`, and on one of the `wave_sets`, which index the waves.
    """

    difference: int
    lags: tuple[int, ...]
    seasonal_lags: tuple[int, ...] = ()
    wave_sets: tuple[tuple[int, ...], ...] = ((),)


@dataclass(frozen=True)
class Candidates:
    """Fitted candidates, along the second axis, for each series along the first.

    `coefficients` are of the constant, the waves, x[t], x[t - 1] and last the differenced series at `lags`. Most
    candidates get no weight, so `solve` fills them in only for the series and candidates that it is asked for.
    """

    difference: int
    lags: Array
    coefficients: Array
    criterion: Array
    parameters: Array
    seasonal: Array
    rows: Array
    solve: Callable[[Array, Array], None]

    def seasonal_evidence(self) -> Array:
        """How much better the criterion is with some seasonal term than with none."""
        plain = self.criterion.min(axis=1, where=~self.seasonal, initial=np.inf)
        result: Array = plain - self.criterion.min(axis=1, where=self.seasonal, initial=np.inf)
        return result

    def weights(self, seasonal: Array, only_best: Array) -> Array:
        """Akaike weights of the stationary candidates, at half their usual sharpness since none is the true model."""
        criterion = np.where(self.seasonal & ~seasonal[:, None], np.inf, self.criterion)
        unchecked = np.ones(criterion.shape, bool)
        while True:
            weights = np.exp((criterion.min(axis=1, keepdims=True) - criterion) / 4)
            weights[weights < _WINDOW] = 0
            weights[only_best] = np.eye(weights.shape[1])[criterion[only_best].argmin(axis=1)]
            series, chosen = np.nonzero(unchecked & (weights > 0))
            unchecked[series, chosen] = False
            self.solve(series, chosen)
            ar = self.coefficients[series, chosen, self.coefficients.shape[2] - len(self.lags) :]
            explosive = ~is_stationary(self.lags, ar) | ((self.difference == 1) & (ar.sum(axis=1) > _MOST_PERSISTENCE))
            if not explosive.any():
                result: Array = weights / weights.sum(axis=1, keepdims=True)
                return result
            criterion[series[explosive], chosen[explosive]] = np.inf

    def averaged(self, weights: Array, lags: Array) -> Array:
        """The weighted equation, with the differencing multiplied out into coefficients of z itself at `lags`."""
        mean = (weights[:, None] @ self.coefficients)[:, 0]
        known, own = np.split(mean, [mean.shape[1] - len(self.lags)], axis=1)
        ar = np.zeros((len(mean), len(lags)))
        ar[:, np.searchsorted(lags, self.lags)] = own
        if self.difference:
            ar[:, np.searchsorted(lags, self.difference)] += 1
            ar[:, np.searchsorted(lags, self.lags + self.difference)] -= own
        return np.hstack([known, ar])


def fit_candidates(search: Search, z: Array, known: Array, inputs: int) -> Candidates:
    """`z` is series × steps. `known` is series × terms × steps: the constant, the waves, x[t] and x[t - 1].

    All candidates share the rows on which the largest can be fitted, so that their criteria compare. Without inputs
    later rows count more, and the criterion is AICc, which suits averaging. With them it is BIC, which finds a plain
    relation where there is one.
    """
    lags = np.array([*search.lags, *search.seasonal_lags], np.int64)
    target = z - lagged(z, search.difference) if search.difference else z
    width = known.shape[1]
    now, before = np.arange(width - 2 * inputs, width).reshape(2, inputs)
    scales = None if inputs else np.sqrt(recency(z, _MEMORY_SHARE, _SHORTEST_MEMORY))
    earlier = sliding_window_view(
        np.pad(target, [(0, 0), (lags.max(initial=0), 0)], constant_values=np.nan), z.shape[1], 1
    )

    def columns(some: slice) -> Array:
        changes = known[some, now] - known[some, before]
        found = np.concatenate([known[some], earlier[some, -1 - lags], changes, target[some, None]], axis=1)
        return found if scales is None else np.multiply(found, scales[some, None], out=found)

    gram, rows = grams_of(columns, *z.shape)
    short, seasonal, changes = np.split(np.arange(width, gram.shape[1] - 1), [len(search.lags), len(lags)])

    constants = [[], [0]] if search.difference else [[0]]
    input_sets: list[Array] = [now, changes, np.append(now, before)] if inputs else [now]
    # Averaging is content to reach the seasonal lags through all the short ones; a single choice is not.
    lag_sets = [(short[:0], np.append(short, seasonal))] + ([(seasonal, short)] if inputs and len(seasonal) else [])
    orders, sizes, rss, has_season = [], [], [], []
    for constant, wave_set, input_set, (first, nested) in product(constants, search.wave_sets, input_sets, lag_sets):
        order = np.array([*constant, *(1 + wave for wave in wave_set), *input_set, *first, *nested], np.int64)
        counts = np.arange(len(order) - len(nested), len(order) + 1)
        orders.append(order)
        sizes.append(counts)
        rss.append(_nested_rss(gram, order, counts))
        is_seasonal = bool(wave_set) or bool(len(first))
        has_season += [is_seasonal or count > len(search.lags) for count in range(len(counts))]
    coefficients = np.zeros((len(gram), len(has_season), width + len(lags)))
    ends = np.cumsum([len(counts) for counts in sizes])
    solved = np.zeros((len(gram), len(orders)), bool)

    def solve(series: Array, candidates: Array) -> None:
        wanted = np.zeros_like(solved)
        wanted[series, np.searchsorted(ends, candidates, "right")] = True
        wanted &= ~solved
        solved[wanted] = True
        for nest in np.flatnonzero(wanted.any(axis=0)):
            found = _nested_fits(gram[wanted[:, nest]], orders[nest], sizes[nest])
            found[..., now] += found[..., changes]
            found[..., before] -= found[..., changes]
            coefficients[wanted[:, nest], ends[nest] - len(sizes[nest]) : ends[nest]] = found[..., : width + len(lags)]

    parameters, n = np.concatenate(sizes), rows[:, None]
    k = parameters + 1
    penalty = (np.log(n).clip(2) if inputs else 2) * k + 2 * k * (k + 1) / np.maximum(n - k - 1, 1e-3)
    criterion = n * np.log(np.maximum(np.hstack(rss) / gram[:, -1:, -1], _EXACT)) + penalty
    return Candidates(search.difference, lags, coefficients, criterion, parameters, np.array(has_season), rows, solve)


def dependent_columns(columns: Array) -> Array:
    """series × columns: which are a linear function of those before them."""
    gram, _ = gram_of(np.concatenate([np.ones((len(columns), 1, columns.shape[2])), columns], axis=1))
    left = np.einsum("sii->si", np.linalg.cholesky(gram)) ** 2 / np.einsum("sii->si", gram)
    return np.asarray(left[:, 1:] < _EXACT)


def gram_of(columns: Array) -> tuple[Array, Array]:
    """Each series' cross-products over its complete steps, and their number. It overwrites the other steps."""
    complete = np.isfinite(columns.sum(axis=1))
    columns.transpose(0, 2, 1)[~complete] = 0
    gram = columns @ columns.transpose(0, 2, 1)
    diagonal = np.einsum("sii->si", gram)
    # A column that holds only the rounding of a difference is as good as empty, and gets no coefficient.
    diagonal += _RIDGE * diagonal + 1e-20
    return gram, complete.sum(axis=1)


def grams_of(columns: Callable[[slice], Array], series: int, steps: int) -> tuple[Array, Array]:
    """`gram_of` the columns of so many series, which are made for a few at a time."""
    size = max(_CACHED_STEPS // steps, 1)
    grams, rows = zip(*(gram_of(columns(slice(start, start + size))) for start in range(0, series, size)), strict=True)
    return np.concatenate(grams), np.concatenate(rows)


def _nested_rss(gram: Array, order: Array, counts: Array) -> Array:
    """What each of `_nested_fits` leaves of the last column's sum of squares."""
    bordered = np.append(order, -1)
    squares = np.linalg.cholesky(gram[:, bordered[:, None], bordered])[:, -1] ** 2
    result: Array = squares[:, ::-1].cumsum(axis=1)[:, ::-1][:, counts]
    return result


def _nested_fits(gram: Array, order: Array, counts: Array) -> Array:
    """Least squares on the first `count` columns of `order`, for each count. One Cholesky factor serves them all."""
    inverse = np.tril(np.linalg.inv(np.linalg.cholesky(gram[:, order[:, None], order])))
    projection = inverse @ gram[:, order, -1:]
    included = (np.arange(len(order)) < counts[:, None]).astype(np.float64)
    coefficients = np.zeros((len(gram), len(counts), gram.shape[1] - 1))
    coefficients[..., order] = included @ (inverse * projection)
    return coefficients
