"""Problems over arrays in memory, cut into blocks as a table's rows are."""

import numpy as np

from service.numerics.design import Block, Design
from service.numerics.methods.cached_blocks import CachedBlocks
from service.numerics.problem import Problem
from service.numerics.solvers.registry import SOLVERS


class InMemory:
    def __init__(self, blocks):
        self.reduce = CachedBlocks(blocks).reduce
        self.blocks = lambda dense=False: iter(blocks)


def solve(solver, x, y, *, weights=None, offset=None, clusters=(), absorbed=(), block_rows=97, **options):
    """The terms are the constant and x0, x1, …, uncentred."""
    rows, width = len(y), x.shape[1] + 1
    design = Design(width, np.vstack([np.ones(rows), x.T]), np.arange(width))
    whole = Block(design, y, weights, np.arange(rows), offset=offset, clusters=clusters, absorbed=absorbed)
    blocks = [whole.take(np.arange(at, min(at + block_rows, rows))) for at in range(0, rows, block_rows)]
    problem = Problem(
        InMemory([Block(**vars(block) | {"rounding": lambda: (0.0, 0.0)}) for block in blocks]),
        rows,
        ["intercept", *(f"x{index}" for index in range(width - 1))],
        "y",
        True,
        False,
        np.zeros(width + 1),
        np.arange(width)[:, None],
        classes=2 * (solver == "logistic"),
        cluster_levels=tuple(int(codes.max()) + 1 for codes in clusters),
        absorbed_levels=tuple(int(codes.max()) + 1 for codes in absorbed),
    )
    if clusters:
        options["cluster"] = [f"c{index}" for index in range(len(clusters))]
    with np.errstate(all="ignore"):
        return SOLVERS[solver].solve(problem, SOLVERS[solver].options(**options))


def std_errors(solution):
    return np.linalg.norm(solution.uncertainty.root, axis=1)


def codes(solution):
    return [notice.code for notice in solution.notices]
