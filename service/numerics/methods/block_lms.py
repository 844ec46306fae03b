"""Least-mean-squares updates, many rows at a time.

Within a run of rows X, the errors e that one update after another would see solve (I + L)e = y − Xw, where L
is the part of XXᴴ below the diagonal. So three BLAS calls give the same weights as a loop over the rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy

from service.numerics.arrays import Array, conjugate
from service.numerics.design import Block
from service.numerics.scaling import Scaling

_RUN = 48
_CELLS_AT_ONCE = 1 << 19
# Of the maps that are carried side by side, so that each call to NumPy is long enough for another thread to use.
_LANE_CELLS = 1 << 15


@dataclass(frozen=True)
class Stepping:
    scaling: Scaling
    free: Array
    """The terms that learn."""
    rate: float
    """For a row of weight 1."""
    guarded: bool
    """Whether a row's step is cut so that it never overshoots that row."""

    def rows(self, block: Block) -> Array:
        """rows × (free terms + 1): working columns and target, times the root of each row's step."""
        shift, scale = self.scaling.shift[self.free, None], self.scaling.scale[self.free, None]
        matrix, columns = block.design.matrix(), np.empty((len(self.free) + 1, len(block.y)), block.y.dtype)
        np.subtract(matrix if len(matrix) == len(self.free) else matrix[self.free], shift, out=columns[:-1])
        columns[:-1] *= 1 / scale
        columns[-1] = block.y
        steps = self.rate * (np.ones(1) if block.weights is None else block.weights)
        if self.guarded:
            lengths = np.einsum("ij,ij->j", conjugate(columns[:-1]), columns[:-1]).real
            steps = steps / np.maximum(steps * lengths, 1)
        columns *= np.sqrt(steps)
        return np.ascontiguousarray(columns.T)


def sweep(pieces: Iterable[Array], batch: int, state: Array) -> Array:
    """One epoch over `Stepping.rows`. `state` is `[−w, 1]`."""
    state = state.copy()
    weights = state[:-1]
    substitute = scipy.linalg.get_blas_funcs("trsv", [state])
    for runs in _in_runs(pieces, batch * max(_RUN // batch, 1), batch):
        adjoints = _adjoints(runs)
        if runs.shape[1] == batch:
            for rows, adjoint in zip(runs, adjoints, strict=True):
                weights -= adjoint @ rows.dot(state)
            continue
        # Transposed, so that BLAS reads each one in place.
        for rows, adjoint, kernel in zip(
            runs, adjoints, _kernels(runs, adjoints, batch).transpose(0, 2, 1), strict=True
        ):
            weights -= adjoint.dot(substitute(kernel, rows.dot(state), trans=1, diag=1, overwrite_x=1))
    return state


def epoch_map(pieces: Iterable[Array], batch: int, identity: Array) -> Array:
    """Each update is linear in the state, so an epoch is a matrix: `sweep` is this times the state."""
    leap, run = identity, min(max(len(identity) // 2, 16), _RUN)
    for runs in _in_runs(pieces, batch * max(run // batch, 1), batch):
        lanes = min(max(_LANE_CELLS // identity.size, 1), len(runs))
        errors = np.zeros((-(-len(runs) // lanes) * lanes, *runs.shape[1:]), runs.dtype)
        errors[: len(runs)] = runs
        adjoints = _adjoints(errors)
        if runs.shape[1] > batch:
            kernels = _kernels(errors, adjoints, batch)
            for row in range(1, runs.shape[1]):
                errors[:, row, None] -= kernels[:, row, None, :row] @ errors[:, :row]
        # Each lane takes its own stretch of the runs, and the first goes on from those before.
        maps, steps = np.stack([leap, *[identity] * (lanes - 1)]), len(errors) // lanes
        for step in range(steps):
            maps[:, :-1] -= adjoints[step::steps] @ (errors[step::steps] @ maps)
        leap = reduce(np.matmul, maps[::-1])
    return leap


def _adjoints(runs: Array) -> Array:
    return conjugate(runs[:, :, :-1]).transpose(0, 2, 1).copy()


def _kernels(runs: Array, adjoints: Array, batch: int) -> Array:
    """XXᴴ of each run, without the products within a batch."""
    kernels: Array = runs[:, :, :-1] @ adjoints
    if batch > 1:
        batch_of = np.arange(runs.shape[1]) // batch
        kernels *= batch_of[:, None] != batch_of
    return kernels


def _in_runs(pieces: Iterable[Array], run: int, batch: int) -> Iterator[Array]:
    """Stacks of runs × rows × columns, scaled so that each batch takes the mean of its rows' updates."""
    waiting, count = [], 0
    for piece in pieces:
        waiting.append(piece)
        count += len(piece)
        if count < run:
            continue
        rows = np.concatenate(waiting) if len(waiting) > 1 else piece
        whole, count = count - count % run, count % run
        waiting = [rows[whole:]]
        runs = (rows[:whole] if batch == 1 else rows[:whole] / np.sqrt(batch)).reshape(-1, run, rows.shape[1])
        size = max(_CELLS_AT_ONCE // (run * max(run, rows.shape[1])), 1)
        yield from (runs[at : at + size] for at in range(0, len(runs), size))
    if count:
        rows = np.concatenate(waiting)
        sizes = np.minimum(batch, count - np.arange(count) // batch * batch)
        # Rows of zeros fill the last run, and change nothing.
        yield np.pad(rows / np.sqrt(sizes)[:, None], [(0, run - count), (0, 0)])[None]
