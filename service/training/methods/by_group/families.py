"""Families and two classes for all the usual groups at once, with the figures that each would get alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.model.estimators.by_group.stack import Stack, own_terms
from service.model.results import METRICS, GroupWarning, Results
from service.numerics.arrays import Array
from service.numerics.classification import log_probabilities
from service.numerics.families import Family
from service.numerics.family_sums import FamilySums, overdispersion_message
from service.numerics.padded import PaddedRows, maximise, maximise_with_theta
from service.numerics.solvers import glm
from service.numerics.theta import largest_theta
from service.training.fit_warnings import about_metrics, about_total, by_figure, in_groups
from service.training.inference import information_criteria
from service.training.methods.by_group.batches import Batches, Figures
from service.training.methods.by_group.results import stack_results
from service.training.resolve import Plan

# Below this, a dispersion is rounding.
_EXACT = 1e-12


@dataclass(frozen=True)
class FamilyFits:
    """The likelihood fits of a stack whose sums have told which terms each group keeps."""

    plan: Plan
    family: Family
    batches: Batches

    def run(self, allowed: Array, ranges: Array) -> tuple[Stack, Array, Results | None]:
        """The stack with its estimates, those of the `allowed` groups that it holds, and their results."""
        stack, encoder = self.batches.solved.stack, self.batches.rows.encoder
        (low, high), means = self.family.limits, stack.sums.means[-1]
        wanted = allowed & (low < means) & (means < high)
        wanted &= ~self.family.outside(ranges[:, -1]).any(axis=0) & ((stack.spare_rows > 0) | stack.is_penalised)
        stack, usual, found = self.batches.fit(self._fit, wanted)
        if not found:
            return stack, usual, None
        own = own_terms(encoder.spec, self.plan.spec.effects, stack.seen)
        columns = {name: values.astype(float) for name, values in found.items() if name in METRICS}
        warnings = [*about_metrics(encoder.schema.target.name, columns), *self._warnings(found)]
        return stack, usual, stack_results(stack, encoder, own, ranges, stack.errors(), columns, warnings)

    def _fit(self, groups: Array, rows: PaddedRows) -> tuple[Array, Figures]:
        """Which of a batch's groups settled, and their figures."""
        stack, family, figures = self.batches.solved.stack, self.family, Figures()
        if self._estimates_theta:
            fitted, thetas = maximise_with_theta(rows)
            family = family.with_parameter(thetas[:, None])
            figures = {"theta": thetas, "at_limit": thetas == largest_theta(rows.means)}
        else:
            fitted = maximise(family, rows)
        eta = rows.times(fitted) + rows.offset
        null = family.link.function(rows.means)[:, None] if stack.intercept else np.zeros((len(groups), 1))
        if stack.intercept and self.plan.spec.offset:
            first = {name: getattr(rows, name)[:, :1] for name in ("columns", "used", "penalties")}
            null = maximise(family, replace(rows, **first))
        sums, scores, information = FamilySums.of(family, rows.y, rows.weights, eta, null + rows.offset)
        figures |= self._scores(rows, eta)
        figures |= {"fitted": fitted.T, "deviance": sums.deviance, "null_deviance": sums.null_deviance}
        if stack.is_penalised:
            zeros = np.zeros(len(groups))
            figures |= {"roots": np.zeros((len(fitted.T), 0, len(groups))), "df": zeros, "sigmas": zeros}
        else:
            figures |= self._inference(sums, rows, scores, information, stack.spare_rows[groups])
        if self.plan.schema.target.levels:
            figures["dispersion"] = np.ones(len(groups))
        return np.isfinite(sums.deviance + sums.null_deviance) & (figures.get("dispersion", 1) > _EXACT), figures

    def _scores(self, rows: PaddedRows, eta: Array) -> Figures:
        real, size = rows.weights > 0, len(eta)
        y, eta, owners = rows.y[real], eta[real], np.repeat(np.arange(size), real.sum(axis=1))
        weights = rows.weights[real] if self.plan.schema.weights else None
        if self.plan.schema.target.levels:
            predicted = Predicted(y.astype(np.intp), log_probabilities(eta), weights, groups=owners)
            return Scores.of(predicted, size, slice(None)).columns(None)
        predicted = Predicted(
            y, self.family.link.inverse(eta), weights, groups=owners, are_chances=self.family.gives_chances
        )
        scores = Scores.of(predicted, size, slice(None))
        return scores.columns(self.plan.spec.intercept) | {"excess": scores.excess}

    def _inference(self, sums: FamilySums, rows: PaddedRows, scores: Array, information: Array, df: Array) -> Figures:
        """The covariance of fits without a penalty, and the figures that rest on their likelihood."""
        family, options, roots = sums.family, self.plan.options, rows.roots(information)
        dispersion, over = sums.pearson / df, sums.is_overdispersed(df)
        scaled = sums.is_quasi(options.kind, df) | family.estimates_dispersion
        if options.is_sandwich:
            roots = rows.sandwiched(roots, information, scores)
        else:
            roots = roots * np.sqrt(np.where(scaled, dispersion, 1))[:, None, None]
        rank = rows.used.sum(axis=1)
        parameters = rank + (family.estimates_dispersion or self._estimates_theta)
        distributed = sums.has_distribution & ~over & (not (family.counts and self.plan.schema.weights))
        return information_criteria(-2 * sums.log_likelihood, parameters, df + rank) | {
            "roots": roots.transpose(1, 2, 0),
            "df": np.where(scaled, df, np.inf),
            "sigmas": np.sqrt(dispersion if family.estimates_dispersion else 1.0) * distributed,
            "df_residual": df,
            "dispersion": dispersion,
            "overdispersed": over & (not options.is_sandwich),
        }

    def _warnings(self, found: Figures) -> Iterator[GroupWarning]:
        none, limited = np.zeros(0), glm.NOT_OVERDISPERSED
        message = partial(overdispersion_message, self.family, self.plan.options.kind != "classical")
        yield from about_total(found.get("excess", none))
        yield from by_figure(found.get("overdispersed", none), "overdispersed", message, found.get("dispersion", none))
        yield from in_groups(found.get("at_limit", none), limited.code, limited.message)

    @property
    def _estimates_theta(self) -> bool:
        return isinstance(self.plan.options, glm.NegativeBinomialOptions) and self.plan.options.theta is None
