"""Least mean squares: an update for each row, or each mini-batch, in order."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.errors import Invalid, Notice
from service.numerics.arrays import EPSILON, Array
from service.numerics.design import Block
from service.numerics.methods.block_lms import Stepping, epoch_map, sweep
from service.numerics.methods.penalised import squared_errors
from service.numerics.problem import Problem
from service.numerics.scaling import Scaling
from service.numerics.solvers.base import History, Solution, Solver, option

# By default, epochs go on until the start has shrunk by e to this power.
_FORGETTING = 30
# By default one epoch moves the weights this share of the way, so that the order of the rows hardly shows.
_EPOCH_PACE = 1e-3
_MOST_EPOCHS = 10**15
_MOST_SHUFFLED_CELLS = 100_000_000


@dataclass(frozen=True)
class Options:
    learning_rate: float | None = option(None, "A fixed step. By default it comes from the data.", gt=0)
    batch_size: int = option(1, "Rows for each update.", ge=1, le=1_000_000)
    epochs: int | None = option(
        None, "Runs through the rows: by default until the weights settle, and 1 in an update.", ge=1, le=1_000_000
    )
    shuffle: bool = option(False, "Put the rows in a random order first.")
    seed: int = option(0, "Of that order.", ge=0, lt=2**32)


@dataclass(frozen=True)
class _Course:
    stepping: Stepping
    epochs: int
    start: Array
    """Working weights for all terms."""
    later_rate: float
    """The step of an update that is given none."""
    row_weight: float
    """The mean in the first fit, which counts as 1."""


def _solve(problem: Problem, options: Options) -> Solution:
    # With both given the run is the textbook's, in which every term learns.
    drops_terms = not problem.resume and None in (options.learning_rate, options.epochs)
    basis = problem.basis if drops_terms else None
    course = _resumed(problem, options) if problem.resume else _planned(problem, options, drops_terms)
    scaling, free = course.stepping.scaling, course.stepping.free
    epochs, states = map(np.array, zip(*_run(problem, options, course), strict=True))
    working = np.zeros((len(states), problem.width), states.dtype)
    working[:, free] = -states[:, :-1]
    path = scaling.coefficients(working)
    losses = squared_errors(problem.summary, path) / problem.summary.weight
    moments = problem.summary.moments
    if not losses[-1] <= 100 * max(losses[0], moments.squares[-1] / moments.weight):
        raise Invalid(
            "diverged",
            f"LMS diverged: with learning_rate {options.learning_rate} the errors grew instead of shrinking. "
            "Use a smaller one, or leave it out to take the step from the data.",
        )
    state = {"weights": working[-1], "shift": scaling.shift, "scale": scaling.scale}
    return Solution(
        path[-1],
        basis=basis,
        iterations=course.epochs,
        history=History(epochs, losses, path if problem.width <= 100 else None),
        state=state | {"steps": np.array([course.later_rate, course.row_weight])},
        notices=[] if problem.resume else _shortfall(problem, options, float(losses[-1])),
    )


def _planned(problem: Problem, options: Options, drops_terms: bool) -> _Course:
    basis, moments, given = problem.basis, problem.summary.moments, options.learning_rate
    own_units = given is not None and not problem.standardize
    scaling = Scaling.own_units(problem.offsets) if own_units else Scaling.z_scores(moments, problem.intercept)
    # R of the working columns, whose squared singular values are the curvatures of the loss.
    factor = (basis.triangle - np.outer(basis.triangle[:, 0], scaling.shift[basis.kept])) / scaling.scale[basis.kept]
    curvatures = np.linalg.svd(factor, compute_uv=False) ** 2 / moments.weight
    if options.epochs is None and curvatures[-1] < 1e7 * EPSILON * curvatures[0]:
        advice = "Leave `standardize` on, or use" if own_units else "Use"
        raise Invalid(
            "not_converged", f"LMS would not settle: the terms are nearly dependent. {advice} the solver auto."
        )
    updates = -(-problem.rows // options.batch_size)
    stable = 0.25 / curvatures.sum()
    if options.epochs is None:
        rate = given or _EPOCH_PACE / (updates * curvatures[0])
        epochs = math.ceil(min(_FORGETTING / (rate * updates * curvatures[-1]), _MOST_EPOCHS))
    else:
        epochs, total = options.epochs, options.epochs * updates
        rate = given or min(stable, 1.5 * math.log(total + 1) / (total * curvatures[-1]))
    start = np.zeros(problem.width, problem.offsets.dtype)
    # A given step starts from the line y = 0, as in the textbook; the default from the target's centre.
    start[0] = -problem.offsets[-1] if given else 0
    row_weight = moments.weight / problem.rows
    stepping = Stepping(scaling, basis.kept if drops_terms else problem.terms, rate / row_weight, given is None)
    return _Course(stepping, epochs, start, rate if options.epochs else min(stable, 1 / updates), row_weight)


def _resumed(problem: Problem, options: Options) -> _Course:
    state, kind, width = problem.resume, problem.offsets.dtype.kind, problem.width
    expected = {"weights": (width, kind), "shift": (width, kind), "scale": (width, "f"), "steps": (2, "f")}
    sound = state.keys() == expected.keys() and all(
        state[name].shape == (size,) and state[name].dtype.kind == kind and np.isfinite(state[name]).all()
        for name, (size, kind) in expected.items()
    )
    if not sound or min(state["scale"].min(), state["steps"].min()) <= 0:
        raise Invalid("damaged_export", "The model's lms state does not fit its terms. Export and import it again.")
    later_rate, row_weight = state["steps"].tolist()
    rate = (options.learning_rate or later_rate) / row_weight
    stepping = Stepping(Scaling(state["shift"], state["scale"]), problem.terms, rate, options.learning_rate is None)
    return _Course(stepping, options.epochs or 1, state["weights"], later_rate, row_weight)


def _run(problem: Problem, options: Options, course: _Course) -> Iterator[tuple[int, Array]]:
    """The state at the start and after some of the epochs, the last among them."""
    stepping, batch = course.stepping, min(options.batch_size, problem.rows)
    state = np.append(-course.start[stepping.free], 1)
    yield 0, state
    pieces = _pieces(problem, options, stepping)
    if course.epochs <= 1 + len(state) // 32:
        for epoch in range(1, course.epochs + 1):
            state = sweep(pieces(), batch, state)
            yield epoch, state
        return
    # Every epoch is the same linear map, so one sweep finds it, and squaring it does any number of them.
    if batch == 1 and not options.shuffle:
        leap = problem.data.reduce(partial(_map_of, stepping), _then, dense=True)
    else:
        leap = epoch_map(pieces(), batch, np.eye(len(state), dtype=state.dtype))
    done, stride = 0, 1
    while done < course.epochs:
        # Steps grow with the distance covered, and the count that is left stays a multiple of the stride.
        if done >= 16 * stride and (course.epochs - done) % (2 * stride) == 0:
            leap, stride = leap @ leap, 2 * stride
        state, done = leap @ state, done + stride
        yield done, state


def _pieces(problem: Problem, options: Options, stepping: Stepping) -> Callable[[], Iterable[Array]]:
    def in_order() -> Iterator[Array]:
        return map(stepping.rows, problem.data.blocks(dense=True))

    if not options.shuffle:
        return in_order
    if problem.rows * problem.width > _MOST_SHUFFLED_CELLS:
        detail = f"`shuffle` holds the rows in memory, and takes at most {_MOST_SHUFFLED_CELLS:,} values. Leave it out."
        raise Invalid("too_many_rows", detail)
    rows = np.concatenate(list(in_order()))
    order = np.random.default_rng(options.seed).permutation(len(rows))
    return lambda: (rows.take(order[at : at + 8192], axis=0) for at in range(0, len(order), 8192))


def _map_of(stepping: Stepping, block: Block) -> Array:
    return epoch_map([stepping.rows(block)], 1, np.eye(len(stepping.free) + 1, dtype=block.y.dtype))


def _then(first: Array, second: Array) -> Array:
    result: Array = second @ first
    return result


def _shortfall(problem: Problem, options: Options, loss: float) -> list[Notice]:
    basis, moments = problem.basis, problem.summary.moments
    notices = []
    least = basis.rough_rss / moments.weight
    if loss > 1.05 * least + 1e-9 * moments.squares[-1] / moments.weight + abs(1e-9 * problem.offsets[-1]) ** 2:
        message = (
            f"The mean squared error is {loss:.6g}, where least squares reaches {least:.6g}. Unless the weights "
            "are meant to follow the latest rows, leave out learning_rate and epochs, or shuffle."
        )
        notices.append(Notice("not_settled", message))
    if basis.relations and options.learning_rate and options.epochs:
        message = "Some terms are constant or depend on others in these rows, so they share their effect."
        notices.append(Notice("collinear_term", message))
    return notices


LMS = Solver(
    "lms",
    "Learns one row at a time, and goes on from its weights when more arrive: for streams and drifting systems.",
    Options,
    _solve,
    any_basis=lambda _: False,
    takes_complex=True,
    update="resume",
)
