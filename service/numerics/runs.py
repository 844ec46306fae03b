"""Runs laid end to end in flat arrays, as the rows of many series are."""

import numpy as np

from service.numerics.arrays import Array


def ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The ranges laid end to end: each position, and the range that it is from."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + (starts - (lengths.cumsum() - lengths))[owners], owners


def run_ends(owners: Array) -> tuple[Array, Array]:
    """Where each run of one owner starts and stops. Owners are numbered from 0."""
    edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
    return edges[:-1], edges[1:]


def places_in_runs(owners: Array) -> Array:
    """Each entry's place among those of its owner, from 0. The owners are in order."""
    return np.asarray(np.arange(len(owners)) - owners.searchsorted(owners))


def taken(values: Array, positions: Array, starts: Array) -> Array:
    """Values at positions, and NaN where a position comes before its run starts."""
    found: Array = values[np.maximum(positions, 0)]
    found[positions < starts] = np.nan
    return found
