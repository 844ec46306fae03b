"""Standard errors that hold when errors are uneven, clustered or autocorrelated: the sandwich H⁻¹ M H⁻¹.

With `root @ root.T` = H⁻¹, each row's score is whitened by `root`. M, the meat, is then close to a multiple of the
identity, and keeps its digits however nearly dependent the terms are.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from service.errors import Invalid, Notice
from service.numerics.arrays import Array, conjugate, squared
from service.numerics.design import Block
from service.numerics.hashing import uniform_hash
from service.numerics.methods.cached_blocks import Passable
from service.numerics.methods.level_sums import LevelSums
from service.numerics.solvers.base import Uncertainty, option

Kind = Literal["classical", "quasi", "hc3", "cluster", "hac"]

_FEW_CLUSTERS = 30
_MOST_LAGS = 10_000
# Sums by cluster larger than this are gathered in several passes.
_MOST_CELLS = 1 << 23
# A cluster's residuals cancel in a term that only it informs, so past this share the error misses most of the noise.
_MOST_SHARE = 0.75


@dataclass(frozen=True)
class Absorbed:
    """What absorbed effects add to a sandwich's corrections for small samples."""

    unnested: int
    """Their parameters, less those that lie within clusters."""
    informative: Callable[[Block], Array]
    """False for a row that is alone in its level, which is fitted exactly and so counts for nothing."""
    leverage: Callable[[Block], Array] | None
    """Their share of each row's leverage. It is known only for one effect."""


@dataclass(frozen=True)
class RowScores:
    """A fit, as a sandwich sees it."""

    data: Passable
    rows: int
    root: Array
    """columns × rank: `root @ rootᴴ` is the inverse Hessian."""
    of_rows: Callable[[Block], tuple[Array, Array | float]]
    """Each row's score in its linear predictor, and its weight in the Hessian."""
    distribution: Literal["t", "normal"] | None
    cluster_levels: tuple[int, ...] = ()
    """For `hac`, the steps of time, unless the rows are in order and one to a step."""
    absorbed: Absorbed | None = None
    terms: Callable[[Array], Array] = np.asarray
    """The coefficients of the terms, from those of the columns."""


@dataclass(frozen=True)
class Covariance:
    """How the coefficients' covariance is estimated. The options of every solver that tests them begin with these."""

    standard_errors: Kind | None = option(
        None,
        "`classical`; `quasi`, scaled by the dispersion found; `hc3`, where the errors' spread varies; `cluster`, "
        "where rows come in groups; or `hac`, where errors are autocorrelated. By default `classical`, but `quasi` "
        "for overdispersed counts and `cluster` with `absorb`.",
    )
    cluster: list[str] | None = option(None, "One or two columns. Rows that share a value may have related errors.")
    lags: int | None = option(
        None, "For `hac`, how many rows apart errors may be related: by default 1.3 √rows.", ge=0, le=_MOST_LAGS
    )
    order_by: str | None = option(
        None, "For `hac`, the date or number column that orders the rows. By default the table's dates, if it has any."
    )

    def __post_init__(self) -> None:
        if self.cluster is not None and not 1 <= len(set(self.cluster)) == len(self.cluster) <= 2:
            raise Invalid("invalid_option", "options.cluster: give one column, or two different ones.")
        for name, kind in (("cluster", "cluster"), ("lags", "hac"), ("order_by", "hac")):
            if getattr(self, name) is not None and self.kind != kind:
                detail = f'options.{name} goes with "standard_errors": "{kind}", not with "{self.kind}".'
                raise Invalid("invalid_option", detail)

    @property
    def kind(self) -> Kind | None:
        """The kind of standard errors that the options imply. None leaves it to the solver."""
        return self.standard_errors or (
            "cluster" if self.cluster else "hac" if self.order_by or self.lags is not None else None
        )

    @property
    def is_sandwich(self) -> bool:
        return self.kind in ("hc3", "cluster", "hac")

    def sandwich(self, scores: RowScores) -> "Estimated":
        chosen: dict[str, Any] = {"standard_errors": self.kind}
        if self.kind == "hc3":
            meat, df, notices = _hc3(scores)
        elif self.kind == "cluster":
            meat, df, notices = _clustered(scores)
        else:
            meat, df, chosen["lags"] = _newey_west(scores, self.lags)
            notices = []
        if meat is None or not np.isfinite(meat).all():
            return Estimated(None, chosen, notices)
        # Clustering two ways can leave directions of negative variance, which are taken as zero.
        values, vectors = np.linalg.eigh(meat)
        root = scores.root @ (vectors * np.sqrt(values * (values > 1e-14 * values.max(initial=0))))
        distribution = scores.distribution if df is None else "t"
        untested = _resting_on_one_cluster(scores) if self.kind == "cluster" else ()
        return Estimated(Uncertainty(root, distribution, df=df, untested=untested), chosen, notices)


@dataclass(frozen=True)
class Estimated:
    """A covariance, the options that describe it, and what the user should know of it."""

    uncertainty: Uncertainty | None
    chosen: dict[str, Any]
    notices: list[Notice]


@dataclass(frozen=True)
class _Whitened:
    """The part of `RowScores` that travels to where a pass runs."""

    root: Array
    of_rows: Callable[[Block], tuple[Array, Array | float]]

    def __call__(self, block: Block) -> Array:
        """rank × rows."""
        whitened = block.design.times(self.root.T)
        whitened *= self.of_rows(block)[0]
        return whitened


def _hc3(scores: RowScores) -> tuple[Array | None, None, list[Notice]]:
    """Each score over one less its row's leverage, which is close to the jackknife."""
    if scores.absorbed and not scores.absorbed.leverage:
        raise Invalid("invalid_option", "hc3 takes one absorbed column at most. Use cluster, or classical.")
    meat = scores.data.reduce(partial(_hc3_meat, scores.root, scores.of_rows, scores.absorbed), dense=True)
    if np.isfinite(meat).all():
        return meat, None, []
    message = "There are no HC3 standard errors: a row has leverage 1, as when it is alone in its category."
    return None, None, [Notice("no_standard_errors", message)]


def _hc3_meat(
    root: Array, of_rows: Callable[[Block], tuple[Array, Array | float]], absorbed: Absorbed | None, block: Block
) -> Array:
    whitened = block.design.times(root.T)
    scores, weights = of_rows(block)
    room = 1 - weights * squared(whitened).sum(axis=0)
    if absorbed and absorbed.leverage:
        room = np.where(absorbed.informative(block), room - absorbed.leverage(block), np.inf)
    whitened *= np.abs(scores) / np.where(room > 1e-10, room, np.nan)
    meat: Array = conjugate(whitened) @ whitened.T
    return meat


def _clustered(scores: RowScores) -> tuple[Array | None, float, list[Notice]]:
    """Liang and Zeger's, with Stata's corrections. Two ways it is the sum of both, less that of their crossing."""
    if not scores.cluster_levels:
        raise Invalid("invalid_option", 'Clustered errors need their column, such as "cluster": ["state"].')
    ways = [(0,)] if len(scores.cluster_levels) == 1 else [(0,), (1,), (0, 1)]
    meats, counts, rows = zip(*(_cluster_meat(scores, way) for way in ways), strict=True)
    fewest = min(counts)
    if fewest < 2:
        raise Invalid(
            "too_few_clusters",
            "Clustered errors need at least two clusters (with `absorb`, two that have several rows). "
            'Cluster by another column, or set "standard_errors" to "classical" in `options`.',
        )
    df = rows[0] - scores.root.shape[1] - (scores.absorbed.unnested if scores.absorbed else 0)
    if df <= 0:
        return None, fewest - 1, []
    # As fixest does with absorbed effects, and as R's sandwich does without.
    sizes = [fewest] * len(ways) if scores.absorbed else counts
    meat = sum(sign * size / (size - 1) * part for sign, size, part in zip((1, 1, -1), sizes, meats, strict=False))
    message = (
        f"There are only {fewest} clusters, so the standard errors are rough and often too small. "
        f"Tests use {fewest - 1} degrees of freedom."
    )
    return meat * (rows[0] - 1) / df, fewest - 1, [Notice("few_clusters", message)] * (fewest < _FEW_CLUSTERS)


def _cluster_meat(scores: RowScores, way: tuple[int, ...]) -> tuple[Array, int, int]:
    """The meat of one way of clustering, and how many clusters and rows count."""
    shape, rank = [scores.cluster_levels[each] for each in way], scores.root.shape[1]
    parts = -(-min(math.prod(shape), scores.rows) * (rank + 1) // _MOST_CELLS)
    informative = scores.absorbed.informative if scores.absorbed else None
    gather = partial(_cluster_sums, _Whitened(scores.root, scores.of_rows), informative, way, shape, parts)
    meat, clusters, rows = np.zeros((rank, rank)), 0, 0
    for part in range(parts):
        sums = scores.data.reduce(partial(gather, part), dense=True).present()
        meat += sums[1:] @ sums[1:].T
        clusters, rows = clusters + int(np.count_nonzero(sums[0])), rows + int(sums[0].sum())
    return meat, clusters, rows


def _cluster_sums(
    whitened: _Whitened,
    informative: Callable[[Block], Array] | None,
    way: tuple[int, ...],
    shape: list[int],
    parts: int,
    part: int,
    block: Block,
) -> LevelSums:
    keys, levels = block.clusters[way[0]], math.prod(shape)
    if len(way) > 1:
        keys = keys.astype(np.int64) * shape[1] + block.clusters[way[1]]
    if parts > 1:
        # Each run of `parts` keys has one in each part, in an order that no pattern in the data can follow.
        runs = keys // parts
        rows = np.flatnonzero((keys + (uniform_hash(runs) * parts).astype(np.int64)) % parts == part)
        block, keys, levels = block.take(rows), runs[rows], levels // parts + 1
    counted = informative(block).astype(np.float64) if informative else np.ones(len(keys))
    return LevelSums.of(keys, levels, [counted, *whitened(block)])


def _resting_on_one_cluster(scores: RowScores) -> tuple[int, ...]:
    """The terms that take most of their information from one cluster, as a treatment that only one state got."""
    influence, resting = scores.terms(scores.root) @ scores.root.T, set[int]()
    for way, levels in enumerate(scores.cluster_levels):
        for some in np.array_split(
            np.arange(len(influence)), -(-min(levels, scores.rows) * len(influence) // _MOST_CELLS)
        ):
            task = partial(_information, influence[some], scores.of_rows, way, levels)
            shares = scores.data.reduce(task, dense=True).present()
            resting.update(some[shares.max(axis=1) > _MOST_SHARE * shares.sum(axis=1)].tolist())
    return tuple(sorted(resting))


def _information(
    influence: Array, of_rows: Callable[[Block], tuple[Array, Array | float]], way: int, levels: int, block: Block
) -> LevelSums:
    return LevelSums.of(block.clusters[way], levels, squared(block.design.times(influence)) * of_rows(block)[1])


def _newey_west(scores: RowScores, lags: int | None) -> tuple[Array, float | None, int]:
    """Bartlett weights, with no prewhitening.

    The default is the long window that Lazarus, Lewis, Stock and Watson advise. Its noise is allowed for by a t
    distribution whose 95% point, 1.96 + 2.37 / df, is Kiefer and Vogelsang's 1.96 + 2.97 × window / rows.
    """
    whitened, steps, count, df = _Whitened(scores.root, scores.of_rows), None, scores.rows, None
    if scores.cluster_levels:  # Rows that tie in time are summed, as Driscoll and Kraay do.
        sums = scores.data.reduce(
            partial(_cluster_sums, whitened, None, (0,), [scores.cluster_levels[0]], 1, 0), dense=True
        ).present()
        steps = sums[1:, sums[0] > 0]
        count = steps.shape[1]
    if lags is None:
        lags = min(int(1.3 * math.sqrt(count)), count - 1, _MOST_LAGS)
        df = max(round(0.8 * count / (lags + 1)), 1)
    if lags >= count or count < 2:
        what = "rows" if count == scores.rows else "steps of time"
        raise Invalid(
            "invalid_option", f"options.lags: it must be less than the {count:,} {what}, of which `hac` needs two."
        )
    if steps is not None:
        return _bartlett(steps, lags), df, lags
    return scores.data.reduce(partial(_Stretch.of, whitened, lags), operator.add, dense=True).meat, df, lags


@dataclass(frozen=True)
class _Stretch:
    """The meat of consecutive rows, and the scores at each end, which reach into the next stretch."""

    lags: int
    meat: Array
    head: Array
    tail: Array

    @staticmethod
    def of(whitened: _Whitened, lags: int, block: Block) -> "_Stretch":
        scores = whitened(block)
        return _Stretch(lags, _bartlett(scores, lags), scores[:, :lags].copy(), _last(scores, lags))

    def __add__(self, other: "_Stretch") -> "_Stretch":
        lags, ends = self.lags, (self.tail, other.head)
        across = _bartlett(np.hstack(ends), lags) - sum(_bartlett(end, lags) for end in ends)
        head, tail = np.hstack([self.head, other.head])[:, :lags], _last(np.hstack([self.tail, other.tail]), lags)
        return _Stretch(lags, self.meat + other.meat + across, head, tail)


def _last(scores: Array, count: int) -> Array:
    return scores[:, max(scores.shape[1] - count, 0) :].copy()


def _bartlett(scores: Array, lags: int) -> Array:
    """Rows j apart share lags + 1 − j windows of lags + 1 rows, so the windows' sums give Bartlett's weights."""
    running = np.pad(scores, ((0, 0), (lags + 1, lags))).cumsum(axis=1)
    windows = running[:, lags + 1 :] - running[:, : -lags - 1]
    meat: Array = windows @ windows.T / (lags + 1)
    return meat
