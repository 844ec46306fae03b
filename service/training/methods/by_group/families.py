"""Families and two classes for all the usual groups at once, with the figures that each would get alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.model.estimators.by_group.stack import Estimates, Stack, own_terms
from service.model.results import METRICS, GroupWarning, Results
from service.numerics.arrays import Array
from service.numerics.classification import log_probabilities
from service.numerics.families import BinomialShares, Family, NegativeBinomial
from service.numerics.padded import PaddedRows, maximise, maximise_with_theta
from service.numerics.solvers import glm
from service.training.fit_warnings import about_metrics, about_total
from service.training.inference import information_criteria
from service.training.methods.by_group import least_squares
from service.training.methods.by_group.batches import MOST_GATHERED_ROWS, Gathering
from service.training.resolve import Plan

Figures = dict[str, Array]
"""By name, with the groups along the last axis."""

# Below this, a dispersion is rounding.
_EXACT = 1e-12


@dataclass(frozen=True)
class Reweighted:
    """The likelihood fits of a stack whose sums have told which terms each group keeps."""

    plan: Plan
    family: Family
    gathering: Gathering

    def run(self, allowed: Array, ranges: Array) -> tuple[Stack, Array, Results | None]:
        """The stack with its estimates, those of the `allowed` groups that it holds, and their results."""
        stack, encoder, size = self.gathering.solved.stack, self.gathering.rows.encoder, len(allowed)
        (low, high), means = self.family.limits, stack.sums.means[-1]
        wanted = allowed & (low < means) & (means < high) & (stack.sums.count <= MOST_GATHERED_ROWS)
        wanted &= ~self.family.outside(ranges[:, -1]).any(axis=0) & ((stack.spare_rows > 0) | stack.is_penalised)
        usual, found = np.zeros(size, bool), Figures()
        for groups, (settled, figures) in self.gathering.map(self._fit, wanted):
            usual[groups] = settled
            for name, values in figures.items():
                if name not in found:
                    found[name] = np.zeros((*values.shape[:-1], size), values.dtype)
                found[name][..., groups[settled]] = values[..., settled]
        if not usual.any():
            return stack, usual, None
        estimates = Estimates(found["fitted"][0], found["roots"], found["df"], found["sigmas"], found.get("theta"))
        stack = replace(stack, slopes=found["fitted"][1:], estimates=estimates)
        own, errors = own_terms(encoder.spec, self.plan.spec.effects, stack.seen), stack.errors()
        table, unestimated = least_squares.stack_coefficients(stack, encoder.spec, own, errors, np.zeros(size, bool))
        columns = {name: values.astype(float) for name, values in found.items() if name in METRICS}
        warnings = [
            *least_squares.about_stack(stack, encoder, unestimated, ranges),
            *about_metrics(encoder.schema.target.name, columns),
            *about_total(found.get("excess", np.zeros(0))),
            *self._about_dispersion(found),
        ]
        return stack, usual, Results(table, {"train": columns}, warnings)

    def _fit(self, groups: Array, rows: PaddedRows) -> tuple[Array, Figures]:
        """Which of a batch's groups settled, and their figures."""
        stack, family, figures = self.gathering.solved.stack, self.family, Figures()
        means = stack.sums.means[-1, groups]
        if self._estimates_theta:
            fitted, figures["theta"] = maximise_with_theta(rows, limits := NegativeBinomial.largest_theta(means))
            family, figures["at_limit"] = family.with_parameter(figures["theta"][:, None]), figures["theta"] == limits
        else:
            fitted = maximise(family, rows)
        eta = rows.times(fitted) + rows.offset
        null = family.link.function(means)[:, None] if stack.intercept else np.zeros((len(groups), 1))
        if stack.intercept and self.plan.spec.offset:
            first = {name: getattr(rows, name)[:, :1] for name in ("columns", "used", "penalties")}
            null = maximise(family, replace(rows, **first))
        figures |= self._scores(rows, eta) | {"fitted": fitted.T}
        figures["deviance"] = rows.total(family.deviance_at(rows.y, eta))
        figures["null_deviance"] = rows.total(family.deviance_at(rows.y, null + rows.offset))
        if stack.is_penalised:
            zeros = np.zeros(len(groups))
            figures |= {"roots": np.zeros((len(fitted.T), 0, len(groups))), "df": zeros, "sigmas": zeros}
        else:
            figures |= self._inference(family, rows, eta, figures["deviance"], stack.spare_rows[groups])
        if self.plan.schema.target.levels:
            figures["dispersion"] = np.ones(len(groups))
        settled = np.isfinite(figures["deviance"] + figures["null_deviance"] + figures["roots"].sum(axis=(0, 1)))
        return settled & (figures.get("dispersion", 1) > _EXACT), figures

    def _scores(self, rows: PaddedRows, eta: Array) -> Figures:
        real, size = rows.weights > 0, len(eta)
        y, eta, owners = rows.y[real], eta[real], np.repeat(np.arange(size), real.sum(axis=1))
        weights = rows.weights[real] if self.plan.schema.weights else None
        if self.plan.schema.target.levels:
            predicted = Predicted(y.astype(np.intp), log_probabilities(eta), weights, groups=owners)
            return Scores.of(predicted, size, slice(None)).columns(None)
        predicted = Predicted(y, self.family.link.inverse(eta), weights, groups=owners)
        scores = Scores.of(predicted, size)
        return scores.columns(self.plan.spec.intercept) | {"excess": scores.excess}

    def _inference(self, family: Family, rows: PaddedRows, eta: Array, deviance: Array, df: Array) -> Figures:
        """The covariance of fits without a penalty, and the figures that rest on their likelihood."""
        y, weights, options = rows.y, rows.weights, self.plan.options
        _, scores, information = family.derivatives(y, eta)
        information = information if family.canonical else family.information(eta)
        roots, pearson = rows.roots(information), rows.total(scores**2 / np.maximum(information, 1e-300))
        fractional, over = ~family.whole_counts(y, weights).all(axis=1), np.zeros(len(y), bool)
        has_shares = (family.free_direction(y) == 0).any(axis=1) if isinstance(family, BinomialShares) else over
        if family.name == "poisson" or has_shares.any():
            rarity = np.where(weights > 0, 1 / (weights * information), 0).sum(axis=1)
            over = glm.is_overdispersed(pearson, df, rarity) & (has_shares | (family.name == "poisson"))
        scaled = ((over | (has_shares & fractional)) & (not options.kind)) | family.estimates_dispersion
        if options.is_sandwich:
            roots = rows.sandwiched(roots, information, scores)
        else:
            roots = roots * np.sqrt(np.where(scaled, pearson / df, 1))[:, None, None]

        if isinstance(family, BinomialShares) and self.plan.schema.weights:
            saturated = family.saturated_by_trials(y, weights).sum(axis=1)
        else:
            saturated = rows.total(family.saturated(y))
        sums = zip(deviance.tolist(), saturated.tolist(), weights.sum(axis=1).tolist(), strict=True)
        likelihood = np.where(fractional, np.nan, np.array([family.log_likelihood(*each) for each in sums], float))
        rank = rows.used.sum(axis=1)
        parameters = rank + (family.estimates_dispersion or self._estimates_theta)
        distributed = family.has_distribution and not (family.counts and self.plan.schema.weights)
        sigmas = np.sqrt(pearson / df) if family.estimates_dispersion else 1.0
        return information_criteria(-2 * likelihood, parameters, df + rank) | {
            "roots": roots.transpose(1, 2, 0),
            "df": np.where(scaled, df, np.inf),
            "sigmas": sigmas * (distributed & ~over & ~fractional),
            "df_residual": df,
            "dispersion": pearson / df,
            "overdispersed": over & (not options.is_sandwich),
        }

    def _about_dispersion(self, found: Figures) -> Iterator[GroupWarning]:
        alike = defaultdict[str, list[int]](list)
        for group in np.flatnonzero(found.get("overdispersed", False)).tolist():
            notice = glm.about_overdispersion(self.family, found["dispersion"].item(group), not self.plan.options.kind)
            alike[notice.message].append(group)
        for message, groups in alike.items():
            yield GroupWarning("overdispersed", message, np.array(groups))
        if len(limited := np.flatnonzero(found.get("at_limit", False))):
            yield GroupWarning(glm.NOT_OVERDISPERSED.code, glm.NOT_OVERDISPERSED.message, limited)

    @property
    def _estimates_theta(self) -> bool:
        return isinstance(self.plan.options, glm.NegativeBinomialOptions) and self.plan.options.theta is None
