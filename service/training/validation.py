"""Gathers the scores on held-out rows, round by round."""

from dataclasses import replace
from functools import reduce

import numpy as np

from service.errors import Invalid, Notice
from service.model.fitted import FittedModel
from service.numerics.inference import Conformal
from service.numerics.metrics import ClassScores, Errors
from service.training.column_stats import feature_stats
from service.training.scores import Scores, pool, score, summarise
from service.training.selection import Filter
from service.training.solved import Solved


class HeldOut:
    """The scores of each round's fit on the rows that it did not see."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self._classes = classes
        self._scores: list[Scores] = []
        self._unseen = 0

    def add(self, solved: Solved, testing: Filter) -> None:
        data, encoder = solved.held_out(testing), solved.prepared.encoder
        if self._classes or data.selection.known or any(variable.categorical for variable in encoder.spec.variables):
            found = feature_stats(data.selection, data.table, data.passes, may_be_empty=True)
            self._unseen += found.skipped.unknown
            if not found.rows:
                return
        self._scores.append(
            self._over_all_classes(score(solved.estimator, data, held_out=True), encoder.schema.target.levels)
        )

    def attach(self, model: FittedModel) -> FittedModel:
        if not self._scores:
            detail = "Every held-out row has a category level that the training rows lack. Leave that feature out."
            raise Invalid("no_held_out_rows", detail)
        report, scores = model.report, reduce(pool, self._scores)
        report.metrics.test = summarise(scores, self._classes, model.spec.intercept)
        if self._unseen:
            message = f"{self._unseen:,} held-out rows were not scored: the training rows lack their category level."
            report.warnings.append(Notice("unseen_levels", message))
        has_own = model.estimator.has_interval("prediction") or model.schema.is_complex
        if isinstance(scores, Errors) and scores.sizes and not has_own:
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
