"""`pool`: least squares in which every group's coefficients shrink towards the common ones."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from service.copying import copied
from service.errors import Invalid, quoted
from service.features.encoder import Encoder
from service.model.estimators.by_group.stack import Estimates, Stack, own_terms
from service.model.report import CommonCoefficient
from service.model.results import CoefficientTable, Results, nullable
from service.numerics.arrays import Array
from service.numerics.grouped import GroupSums, upper_roots
from service.numerics.pooling import Pooling, pool
from service.numerics.spread import Spread
from service.rows.passes import Passes
from service.tabular.table import Partition, Table
from service.training.inference import coefficient_figures, exact_fits
from service.training.methods.base import Fit
from service.training.methods.by_group import least_squares
from service.training.methods.by_group.results import stack_results, stack_scores
from service.training.methods.by_group.tally import GroupRows
from service.training.resolve import Plan

# Each pair of them has a covariance to estimate, and a step costs the cube of the pairs' number.
_MOST_POOLED_TERMS = 40
# A step holds about ten arrays of groups × terms².
_CELLS_A_GROUP = 80
# The share of a term's variance that the terms before it must leave, for its coefficient to keep six digits.
_LEAST_OWN_SHARE = 1e-9
# The spread is found from about so many rows. One of a higher leverage says more of its group than of the noise.
_SPREAD_ROWS, _MOST_LEVERAGE = 20_000, 0.7


@dataclass(frozen=True)
class Pooled:
    """The mixed model of all groups that have rows. `before` has their sums, and `ranges` is by group."""

    plan: Plan
    encoder: Encoder
    before: Stack
    ranges: Array

    @cached_property
    def fitted(self) -> Array:
        return self.before.sums.weight > 0

    @cached_property
    def stack(self) -> Stack:
        """Every group has every level that any has, and its errors count those of the common fit."""
        found, before, size = self._pooling, self.before, len(self.fitted)
        coefficients, roots = np.zeros((len(found.common), size)), np.zeros((*found.spread.shape, size))
        origins = before.origins[:-1, self.fitted] - self._origin[:-1, None]
        coefficients[:, self.fitted], roots[..., self.fitted] = _about(origins, found.coefficients, found.errors)
        df = self._all.rows.item() - found.parameters.sum()
        estimates = Estimates(
            coefficients[0] + self._origin[-1], roots, max(df, 1) * self.fitted, found.sigma * self.fitted
        )
        kept, directions = self._kept[:, None] & self.fitted, np.zeros((0, *before.slopes.shape))
        seen = np.repeat(self._seen, size, axis=1)
        return replace(
            before, seen=seen, kept=kept, slopes=coefficients[1:], directions=directions, estimates=estimates
        )

    @cached_property
    def common(self) -> Stack:
        """The fit of a new group, whose errors count the spread between groups."""
        found = self._pooling
        stack = self._of_one(found.covariance + found.spread)
        shared = self._of_one(found.covariance).roots_of(0).copy()
        return replace(stack, estimates=stack.estimates and replace(stack.estimates, shared=shared))

    def results(self, stack: Stack, rows: Array, absolute: Array) -> Results:
        """Each group's results. `stack` has its residual sums of squares by now; the rest is as in `stack_scores`."""
        spec = self.encoder.spec
        columns = stack_scores(stack, spec, self.ranges, rows, absolute).columns(spec.intercept)
        own = np.repeat(self._own[:, None], len(rows), axis=1)
        leaks = least_squares.leaks_of(stack, self.encoder, exact_fits(columns, stack.df, self.ranges[:, -1], spec))
        columns["sigma"] = stack.sigmas
        return stack_results(stack, self.encoder, own, self.ranges, stack.errors(), columns, leaks)

    def described(self, fit: Fit) -> Fit:
        """The fit with the common coefficients, and how the groups' spread about them."""
        found, spec = self._pooling, self.encoder.spec
        stack, shown = self._of_one(found.covariance), np.append(spec.intercept, self._own)
        estimates, (_, root) = (
            stack.coefficients(),
            _about(-self._origin[:-1, None], found.common[:, None], found.spread[..., None]),
        )
        figures = coefficient_figures(estimates, stack.errors(), stack.df)
        table = CoefficientTable.listing(tuple((name, None) for name in spec.names), figures, shown[:, None])
        covariance = root[shown, :, 0] @ root[shown, :, 0].T
        spreads = np.sqrt(covariance.diagonal())
        common = [
            copied(entry, CommonCoefficient, spread=None if entry.estimate is None else spread)
            for entry, spread in zip(table.entries(), spreads.tolist(), strict=True)
        ]
        correlations = nullable((covariance / np.outer(spreads, spreads)).clip(-1, 1))
        train = fit.train and fit.train.model_copy(update={"sigma": found.sigma})
        return replace(fit, common=common, correlations=correlations, train=train)

    def _of_one(self, covariance: Array) -> Stack:
        """The common coefficients as a stack of one group, with this covariance."""
        found, zero = self._pooling, np.zeros(1)
        coefficients, roots = _about(np.zeros((len(self._kept), 1)), found.common[:, None], covariance[..., None])
        estimates = Estimates(coefficients[0] + self._origin[-1], roots, zero + self._df_between, zero + found.sigma)
        centres = self.before.centres[:, self.fitted].mean(axis=1, keepdims=True)
        kept, directions = self._kept[:, None], np.zeros((0, len(self._kept), 1))
        intercept, slopes = self.before.intercept, coefficients[1:]
        return Stack(intercept, self._all, zero, self._seen, centres, kept, slopes, zero, directions, zero, estimates)

    @cached_property
    def _pooling(self) -> Pooling:
        self._check()
        varying, alike = (np.flatnonzero(self._kept & which) + 1 for which in (~self._of_groups, self._of_groups))
        varying = np.append(0, varying) if self.before.intercept else varying
        return pool(self._sums, self._origin, np.append(varying, alike), len(varying))

    def _check(self) -> None:
        size, terms, intercept = len(self._sums.rows), int(self._kept.sum()), self.before.intercept
        if terms > _MOST_POOLED_TERMS or size * len(self._kept) ** 2 > _CELLS_A_GROUP * self.plan.limits.max_groups:
            raise too_many_pooled(size, terms)
        if not np.isfinite(squares := self._all.squares(centred=False)).all() or squares.max() > 1e200:
            raise Invalid("out_of_range", "The fit overflowed. Change the units of the features or the weights.")
        if not terms + intercept:
            raise Invalid("no_features", "Every feature is zero in every row, and there is no intercept to fit.")
        if self._df_between < 1 or self._all.rows.item() <= max(size, terms + intercept):
            raise Invalid(
                "too_few_rows",
                f"`pool` cannot tell how groups differ from {self._all.rows.item():,.0f} rows in {size:,} of them. It "
                f"needs at least {size - self._df_between + 1} groups, and more rows than groups and than terms.",
            )
        kept = np.flatnonzero(self._kept)
        pivots = upper_roots(self._all.matrices(intercept)[np.ix_(kept, kept)], _LEAST_OWN_SHARE)[..., 0].diagonal()
        for term in kept[pivots == 0]:
            raise Invalid(
                "ill_conditioned",
                f"{quoted(self.encoder.spec.names[term + 1])} is determined, or nearly, by the terms before it, and "
                "`pool` needs each to vary on its own. Leave it out, or measure a power's feature from near its mean.",
            )

    @cached_property
    def _sums(self) -> GroupSums:
        return self.before.sums.take(np.flatnonzero(self.fitted))

    @cached_property
    def _all(self) -> GroupSums:
        return self._sums.merged()

    @cached_property
    def _origin(self) -> Array:
        origin: Array = self._all.means[:, 0] * self.before.intercept
        return origin

    @cached_property
    def _seen(self) -> Array:
        return np.asarray(self.before.seen.any(axis=1, keepdims=True))

    @cached_property
    def _own(self) -> Array:
        return own_terms(self.encoder.spec, self.plan.spec.effects, self._seen)[:, 0]

    @cached_property
    def _kept(self) -> Array:
        ends = np.array([np.fmin.reduce(self.ranges[0], axis=1), np.fmax.reduce(self.ranges[1], axis=1)])
        constant = least_squares.constant_terms(self.encoder, ends[..., None])[:, 0]
        kept: Array = self._own & ~(constant & self.before.intercept)
        return kept

    @cached_property
    def _of_groups(self) -> Array:
        """The terms that no group's rows vary in, but for rounding. The intercept holds what groups make of them."""
        within = self._sums.squares()[:-1].sum(axis=1)
        alike: Array = (within <= 1e-24 * self._all.squares(centred=False)[:-1, 0]) & self.before.intercept
        return alike

    @property
    def _df_between(self) -> int:
        """The degrees of freedom of the spread between groups."""
        return len(self._sums.rows) - 1 - int((self._kept & self._of_groups).sum())


def shared_spread(stack: Stack, rows: GroupRows, table: Table, passes: Passes) -> Spread | None:
    """How the errors of all groups vary with the prediction; None if they seem not to."""
    share = _SPREAD_ROWS / stack.sums.rows.sum()
    predicted, sizes = np.hstack(list(passes.map(partial(_left_out_errors, stack, rows, share), table.partitions)))
    return Spread.of(predicted, sizes) if len(sizes) else None


def _left_out_errors(stack: Stack, rows: GroupRows, share: float, partition: Partition) -> Array:
    """Of a share of the rows: each one's prediction from the others, and the size of its standardised error.

    Under a constant spread the two are independent, as a row's own fit and its residual are not.
    """
    with np.errstate(all="ignore"):
        picked, groups, terms, y, _ = rows.read(partition)
        some = np.flatnonzero(np.random.default_rng(partition.first_row).random(len(y)) < share)
        groups, terms, y = groups[some], terms[:, some], y[some]
        weights, offset = (
            usual if each is None else each[some] for each, usual in ((picked.weights, 1), (picked.offset, 0))
        )
        leverages = weights * stack.fit_variances(terms, groups) / stack.sigmas[groups] ** 2
        errors = (y - stack.predict(terms, groups)) / (1 - leverages)
        predicted = rows.encoder.inverse_response(y - errors + offset)
        found = np.array([predicted, np.abs(errors) * np.sqrt(weights * (1 - leverages))])
    return found[:, (leverages < _MOST_LEVERAGE) & np.isfinite(found).all(axis=0)]


def too_many_pooled(size: int, terms: int) -> Invalid:
    detail = f"`pool` takes at most {_MOST_POOLED_TERMS} terms, and fewer of very many groups (FITLINE_MAX_GROUPS)."
    return Invalid("too_many_terms", f"{detail} These {size:,} groups have {terms:,} each.")


def _about(origins: Array, coefficients: Array, covariances: Array) -> tuple[Array, Array]:
    """Coefficients whose first is the height at each group's new origin, and a root of their covariance."""
    moves, moved, covariances = np.vstack([np.ones(origins.shape[1]), origins]), coefficients.copy(), covariances.copy()
    moved[0] = np.einsum("ig,ig->g", moves, coefficients)
    covariances[0] = np.einsum("ig,ijg->jg", moves, covariances)
    covariances[:, 0] = np.einsum("jg,ijg->ig", moves, covariances)
    return moved, upper_roots(covariances).transpose(1, 0, 2)
