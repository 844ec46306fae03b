"""Gathers the scores on held-out rows, round by round."""

from dataclasses import replace
from functools import reduce

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features.feature import Feature
from service.model.fitted import FittedModel
from service.model.report import Comparison, Metrics
from service.numerics.inference import Conformal
from service.numerics.metrics import ClassScores, Errors
from service.tabular.table import Table
from service.training.assembly import Solved
from service.training.column_stats import survey
from service.training.evaluate import Scores, lenient, pool, score, select_for, summarise
from service.training.rows import EncodedRows
from service.training.selection import Filter, Selection


class HeldOut:
    def __init__(self, target: Feature, table: Table, rival: FittedModel | None) -> None:
        self._classes = target.levels
        self._rival = rival and (rival, _rival_rows(rival, target, table))
        self._scores: list[Scores] = []
        self._duels: list[tuple[Scores, Scores]] = []
        self._unseen = 0

    def add(self, solved: Solved, testing: Filter) -> None:
        data, rule = solved.prepared.data, solved.solution.estimator
        selection = lenient(replace(data.selection, filters=(testing,)))
        if any(binding.feature.levels for binding in (*selection.features, selection.target)):
            found = survey(selection, data.table, data.passes, may_be_empty=True)
            self._unseen += found.skipped.unknown
            if not found.rows:
                return
        scores = score(rule, replace(data, selection=selection), keep_sizes=True)
        self._scores.append(self._over_all_classes(scores, solved.prepared.target.levels))
        if self._rival:
            # The same rows, with the same weights: those that both can predict.
            rival, theirs = self._rival
            ours = replace(data, selection=selection.where(theirs.usable))
            if not survey(ours.selection, data.table, data.passes, may_be_empty=True).rows:
                return
            theirs = replace(theirs, weights=selection.weights).where(selection.usable)
            their_rows = EncodedRows(data.table, data.passes, theirs, rival.encoder)
            our_scores = self._over_all_classes(score(rule, ours), solved.prepared.target.levels)
            self._duels.append((our_scores, score(rival.rule, their_rows)))

    def attach(self, model: FittedModel) -> FittedModel:
        if not self._scores:
            detail = "Every held-out row has a category level that the training rows lack. Leave that feature out."
            raise Invalid("no_held_out_rows", detail)
        report, scores = model.report, reduce(pool, self._scores)
        report.metrics.test = summarise(scores, self._classes, model.encoder.intercept)
        if self._unseen:
            message = f"{self._unseen:,} held-out rows were not scored: the training rows lack their category level."
            report.warnings.append(Notice("unseen_levels", message))
        if self._rival and not self._duels:
            detail = "The live version can predict none of the held-out rows. Set `promote` to true or false."
            raise Invalid("cannot_compare", detail)
        if self._rival:
            ours, theirs = (reduce(pool, side) for side in zip(*self._duels, strict=True))
            report.comparison = _compare(
                summarise(ours, self._classes, True), summarise(theirs, self._rival[0].classes, True)
            )
        has_formula = model.linear is not None and model.linear.root is not None
        if isinstance(scores, Errors) and not has_formula and not model.encoder.is_complex:
            return replace(model, conformal=Conformal.of(np.concatenate(scores.sizes)))
        return model

    def _over_all_classes(self, scores: Scores, known: tuple[str, ...]) -> Scores:
        """A round may lack a rare class; every confusion matrix needs the same rows and columns."""
        if not isinstance(scores, ClassScores) or known == self._classes:
            return scores
        places = [self._classes.index(label) for label in known]
        confusion = np.zeros((len(self._classes),) * 2, np.int64)
        confusion[np.ix_(places, places)] = scores.confusion
        return replace(scores, confusion=confusion, ranked=())


def _rival_rows(rival: FittedModel, target: Feature, table: Table) -> Selection:
    try:
        column = table.info.find(rival.target.name)
        if column is None or column.name != target.name or bool(rival.classes) != bool(target.levels):
            raise Invalid("other_target", f"It is a {rival.report.task} of {quoted(rival.target.name)}.")
        selection = lenient(select_for(rival, table))
    except Invalid as error:
        raise Invalid(
            "cannot_compare",
            f"The live version cannot be scored on this dataset. {error.detail} Set `promote` to true or false.",
        ) from None
    return replace(selection, weights=None, missing="drop")


def _compare(ours: Metrics, theirs: Metrics) -> Comparison:
    for metric, sign in (("rmse", 1), ("log_loss", 1), ("accuracy", -1)):
        candidate, live = getattr(ours, metric), getattr(theirs, metric)
        if candidate is not None and live is not None:
            better = sign * (live - candidate) > 1e-12 * abs(live)
            return Comparison(metric=metric, rows=ours.rows, candidate=candidate, live=live, better=better)
    raise Invalid("cannot_compare", "The errors on the held-out rows overflow. Set `promote` to true or false.")
