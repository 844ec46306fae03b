"""What a regression keeps in place of its rows, so that new ones can be added and old ones known again."""

import math
from dataclasses import replace

import numpy as np

from service.evaluation.scores import Scores
from service.model.fitted import FittedModel, UpdateState
from service.numerics.arrays import Array, squared, weighted
from service.numerics.design import Block
from service.numerics.summary import Summary
from service.training.methods.regression.blocks import EncodedRows
from service.training.methods.regression.solved import Solved
from service.training.update_guards import name_hashes


def update_state(solved: Solved, scores: Scores, parent: FittedModel | None) -> UpdateState | None:
    solution, problem = solved.solution, solved.problem
    if solved.solver.update == "resume":
        state = UpdateState(state=solution.state)
    elif (
        solved.solver.update is None
        or problem.wide
        or solution.absorbed
        or solution.smooths
        or "squares" not in scores.sums
    ):
        return None
    else:
        log_weights = found if math.isfinite(found := scores.sums["log_weights"].item()) else None
        if problem.rows < problem.width and not problem.has_summary:
            return UpdateState(None, log_weights, {}, fingerprint(solved.prepared.data)[None], _trapezoid(solved))
        rss = scores.sums["squares"].item() if solution.least_squares and not solution.at_bounds else None
        state = UpdateState(solution.basis.lasting_summary(rss) if solution.basis else problem.summary, log_weights)
    if parent:
        return state
    return replace(state, fingerprints=fingerprint(solved.prepared.data, state.summary or problem.summary)[None])


def fingerprint(data: EncodedRows, summary: Summary | None = None) -> Array:
    """Four sums that tell these rows from others, in whatever order or format they come.

    They are the count, Σwy², Σwy, and each term's Σwzy mixed by its name, which new levels do not shift.
    """
    sums = (
        data.reduce(_sums)
        if summary is None
        else np.concatenate([[summary.count, summary.gram[-1, -1]], summary.gram[:-1, -1]])
    )
    sums = sums.real + sums.imag
    return np.array([*sums[:3], sums[3:] @ name_hashes(data.encoder.spec.names[1:])], np.float64)


def _sums(block: Block) -> Array:
    squares = weighted(squared(block.y), block.weights).sum()
    return np.append([len(block.y), squares], block.design.adjoint_times(weighted(block.y, block.weights)))


def _trapezoid(solved: Solved) -> Array:
    rows = Block.joined(list(solved.prepared.data.blocks()))
    stacked = np.vstack([rows.design.matrix(), rows.y])
    return np.asarray(np.linalg.qr((stacked if rows.weights is None else stacked * np.sqrt(rows.weights)).T, "r"))
