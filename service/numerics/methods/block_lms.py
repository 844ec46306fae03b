"""Least-mean-squares updates, many rows at a time.

Within a run of rows X, the errors e that one update after another would see solve (I + L)e = y − Xw, where L
is the part of XXᴴ below the diagonal. So three BLAS calls give the same weights as a loop over the rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from service.numerics.arrays import Array, conjugate, squared
from service.numerics.design import Block
from service.numerics.scaling import Scaling

_RUN = 48
_RUNS_AT_ONCE = 32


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
        columns = np.vstack([block.design.matrix()[self.free], block.y])
        columns[:-1] -= shift
        columns[:-1] /= scale
        steps = self.rate * (np.ones(1) if block.weights is None else block.weights)
        if self.guarded:
            steps = steps / np.maximum(steps * squared(columns[:-1]).sum(axis=0), 1)
        columns *= np.sqrt(steps)
        return np.ascontiguousarray(columns.T)


def sweep(pieces: Iterable[Array], batch: int, state: Array) -> Array:
    """One epoch over `Stepping.rows`. `state` is `[−w, 1]`, or a matrix of such columns.

    Each update is linear in the state, so the identity matrix comes back as the map of the whole epoch.
    """
    state = state.copy()
    weights = state[:-1]
    run = batch * max(_RUN // batch, 1)
    substitute = scipy.linalg.get_blas_funcs("trsv" if state.ndim == 1 else "trsm", [state])
    batch_of = np.arange(run if run > batch else 0) // batch
    other_batch = batch_of[:, None] != batch_of
    for runs in _in_runs(pieces, run, batch):
        columns = runs[:, :, :-1]
        adjoints = conjugate(columns).transpose(0, 2, 1)
        if run == batch:
            for rows, adjoint in zip(runs, adjoints, strict=True):
                weights -= adjoint @ (rows @ state)
            continue
        # Transposed, so that BLAS reads each one in place.
        kernels = conjugate(columns) @ np.ascontiguousarray(columns.transpose(0, 2, 1))
        if batch > 1:
            kernels *= other_batch
        for rows, adjoint, kernel in zip(runs, adjoints, kernels, strict=True):
            if state.ndim == 1:
                weights -= adjoint @ substitute(kernel.T, rows @ state, lower=1, diag=1, overwrite_x=1)
            else:
                errors = substitute(1, kernel.T, (rows @ state).T, side=1, lower=1, trans_a=1, diag=1, overwrite_b=1)
                weights -= adjoint @ errors.T
    return state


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
        yield from (runs[at : at + _RUNS_AT_ONCE] for at in range(0, len(runs), _RUNS_AT_ONCE))
    if count:
        rows = np.concatenate(waiting)
        sizes = np.minimum(batch, count - np.arange(count) // batch * batch)
        # Rows of zeros fill the last run, and change nothing.
        yield np.pad(rows / np.sqrt(sizes)[:, None], [(0, run - count), (0, 0)])[None]
