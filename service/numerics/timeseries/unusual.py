"""Finds the odd rows of a series: a spike, a typed zero, a last step that is only partly counted."""

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.timeseries.candidates import gram_of
from service.numerics.timeseries.panel import Windows, are_rare, lagged, standardised

_FEWEST_CHANGES = 10
# An odd row is this many large changes from its neighbours, where one change in ten is large. With normal errors that
# is five standard deviations of a change.
_FAR = 3.0
# The steps on each side whose changes show whether the series was restless at the time.
_NEARBY = 12
# A row with one neighbour may be the start of a real shift, so it must also be off by this share of the series' size.
_LARGE_SHARE = 0.4
# Odd rows that are commoner than this are the series' nature. A zero is more often a slip, or a day that was shut.
_MOST_SHARE, _MOST_ZEROS_SHARE, _MOST_IN_ANY = 0.01, 0.05, 2


def unusual_values(windows: Windows, cycles: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The window and the step of each odd row, and the value that was to be expected there.

    It is far from the steps on both sides, alone or with one beside it, in a way that neither the season nor the inputs
    account for. So rows that stay at a new level are not odd. The last row has one side only, and must also be far
    beyond every other change.
    """
    values = windows.values
    changes = values - lagged(values, 1)
    surprises, large, cycle = _surprises(changes, cycles)
    large = np.where(are_rare(values), np.inf, np.maximum(large, 1e-6 * np.fmax.reduce(np.abs(values), axis=1)))
    series, steps, sides = _apart(changes, _FAR * large)

    def around(table: Array, offsets: Array) -> Array:
        places, length = steps[:, None] + offsets, table.shape[1]
        return np.where((places >= 0) & (places < length), table[series[:, None], places.clip(0, length - 1)], np.nan)

    def departures(offsets: Array) -> Array:
        """2 × rows × offsets: how far the step there is above the one on each side."""
        return np.stack([around(values, offsets) - around(values, offsets + side[:, None]) for side in sides])

    own = departures(np.array([0]))
    beside_seasons = [own - departures(other * np.array([-2, -1, 1, 2])) for other in cycles]
    excess = np.nanmean(own, axis=(0, 2))
    miss = np.fmin.reduce(np.sign(excess)[:, None] * np.concatenate([own, *beside_seasons], axis=2), axis=(0, 2))
    beside = np.hstack([sides[0, :, None] - np.arange(_NEARBY), sides[1, :, None] + 1 + np.arange(_NEARBY)])
    nearby = np.nan_to_num(np.abs(around(surprises, beside)))
    odd = miss > _FAR * np.maximum(large[series], np.sort(nearby, axis=1)[:, -3])
    if windows.inputs.shape[2] and odd.any():
        # An effect may well be several times what a straight line makes of it.
        moves = _moves(changes, windows.inputs, series[odd], steps[odd] + sides[:, odd] + [[1], [0]])
        odd[odd] = np.sign(excess[odd]) * moves < miss[odd] / 5

    # A row with one neighbour is far from it if that neighbour is the odd one.
    is_inner, places = np.isfinite(own).all(axis=(0, 2)), series * (values.shape[1] + 1) + steps
    odd &= is_inner | ~np.isin(places, places[odd & is_inner, None] + [-1, 1])
    odd &= (np.ptp(sides, axis=0) == 2) | np.isin(places + sides.sum(axis=0), places[odd])
    others = np.fmin(np.abs(changes), np.abs(surprises))
    others[series[odd], steps[odd]] = others[series[odd], (steps[odd] + 1) % values.shape[1]] = 0
    given = values[series, steps]
    beyond = np.maximum(_FAR * np.fmax.reduce(others, axis=1)[series], _LARGE_SHARE * np.abs(given - excess))
    odd &= is_inner | (miss > beyond)
    for kind, share in ((given != 0, _MOST_SHARE), (given == 0, _MOST_ZEROS_SHARE)):
        most = np.maximum(share * np.isfinite(values).sum(axis=1), _MOST_IN_ANY)
        odd &= ~kind | (np.bincount(series[odd & kind], minlength=len(values)) <= most)[series]

    for other, remainders in zip(cycles, beside_seasons, strict=True):
        for row in np.flatnonzero(odd & (cycle[series] == other) & np.isfinite(remainders).any(axis=(0, 2))):
            excess[row] = np.nanmedian(remainders[:, row])
    series, steps, expected = series[odd], steps[odd], (given - excess)[odd]
    rest = values.copy()
    rest[series, steps] = np.nan
    least = np.fmin.reduce(rest, axis=1)[series]
    return series, steps, np.where((least >= 0) & (expected <= 0), least, expected)


def _apart(changes: Array, far: Array) -> tuple[Array, Array, Array]:
    """The window and the step of each row that is so `far` above, or below, the steps on both sides, alone or as one
    of two; and the offsets of those sides, as 2 × rows.
    """
    jumps = np.where(np.abs(changes) <= far[:, None], 0, np.sign(changes))
    following, later = np.roll(jumps, -1, axis=1), np.roll(jumps, -2, axis=1)
    alone = (jumps != 0) & (following != 0) & (jumps != following) & ~(np.isnan(jumps) & np.isnan(following))
    first = (jumps * later < 0) & ~np.isnan(following) & ~alone & ~np.roll(alone, -1, axis=1)
    second = np.roll(first, 1, axis=1)
    series, steps = np.nonzero(alone | first | second)
    return series, steps, np.stack([-1 - second[series, steps], 1 + first[series, steps]])


def _surprises(changes: Array, cycles: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The changes, less those of a cycle before if that leaves less; a large one's size; and that cycle, or 0."""
    surprises, large, cycle = changes, _large(changes), np.zeros(len(changes), np.int64)
    for other in cycles:
        seasonal = changes - lagged(changes, other)
        better = (size := _large(seasonal)) < large
        surprises, large = np.where(better[:, None], seasonal, surprises), np.where(better, size, large)
        cycle[better] = other
    return surprises, large, cycle


def _large(changes: Array) -> Array:
    """The size that one change in ten passes, leaving out at least the four that one odd row can make."""
    sizes, count = np.sort(np.abs(changes), axis=1), np.isfinite(changes).sum(axis=1)
    passing = np.maximum(count // 10, 4)
    found = sizes[np.arange(len(sizes)), np.maximum(count - passing - 1, 0)]
    # In a short series that is a lower quantile. Those of the half-normal distribution put it right.
    found = found * 1.645 / scipy.special.ndtri(1 - (passing + 1) / (2 * np.maximum(count, _FEWEST_CHANGES) + 2))
    return np.asarray(np.where(count >= _FEWEST_CHANGES, found, np.inf))


def _moves(changes: Array, inputs: Array, series: Array, edges: Array) -> Array:
    """How far the inputs move the steps between those `edges` from their sides, by a regression of changes."""
    some, places = np.unique(series, return_inverse=True)
    x = standardised(inputs[some].transpose(0, 2, 1))[0]
    x = x - lagged(x, 1)
    gram, _ = gram_of(np.concatenate([x, changes[some, None]], axis=1))
    moves = np.nan_to_num((np.linalg.solve(gram[:, :-1, :-1], gram[:, :-1, -1:]) * x).sum(axis=1))
    moves = np.pad(moves, [(0, 0), (0, 1)])
    return np.asarray((moves[places, edges[0]] - moves[places, edges[1]]) / 2)
