"""Gathers the scores on held-out rows, round by round."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from service.errors import Invalid, Notice
from service.features.faults import faulty_rows
from service.model.absorbed import AbsorbedLinear
from service.model.estimator import Estimator
from service.model.fitted import FittedModel
from service.model.linear import Linear
from service.numerics.arrays import Array
from service.numerics.inference import Conformal
from service.numerics.metrics import ClassScores, Errors
from service.tabular.table import Partition
from service.training.absorbed import anchors_of
from service.training.column_stats import feature_stats
from service.training.rows import BlockReader, TableBlock
from service.training.scores import Scores, pool, score, summarise
from service.training.selection import Filter
from service.training.solved import Solved
from service.training.support import ALMOST_NONE, learn_support


class HeldOut:
    """The scores of each round's fit on the rows that it did not see."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self._classes = classes
        self._scores: list[Scores] = []
        self._unseen = self._undetermined = 0

    def add(self, solved: Solved, testing: Filter) -> None:
        data, encoder = solved.held_out(testing), solved.prepared.encoder
        if self._classes or data.selection.known or any(variable.categorical for variable in encoder.spec.variables):
            found = feature_stats(data.selection, data.table, data.passes, may_be_empty=True)
            self._unseen += found.skipped.unknown
            if not found.rows:
                return
        if judge := _judge_of(solved):
            rows, undetermined = data.reduce(partial(_count_undetermined, judge))
            self._undetermined += int(undetermined)
            if undetermined == rows:
                return
            if undetermined:
                data = replace(data, selection=data.selection.where(partial(_determined, judge, data.reader(False))))
        self._scores.append(
            self._over_all_classes(score(solved.estimator, data, held_out=True), encoder.schema.target.levels)
        )

    def attach(self, model: FittedModel) -> FittedModel:
        report = model.report
        if self._unseen:
            message = f"{self._unseen:,} held-out rows were not scored: the training rows lack their category level."
            report.warnings.append(Notice("unseen_levels", message))
        if self._undetermined:
            message = f"{self._undetermined:,} held-out rows were not scored: the training rows cannot determine them."
            report.warnings.append(Notice("not_estimable", f"{message} Use fewer terms."))
            if not self._scores:
                return model
        if not self._scores:
            detail = "Every held-out row has a category level that the training rows lack. Leave that feature out."
            raise Invalid("no_held_out_rows", detail)
        scores = reduce(pool, self._scores)
        report.metrics.test = summarise(scores, self._classes, model.spec.intercept)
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


def _judge_of(solved: Solved) -> Estimator | None:
    """The fit as it would judge a caller's rows; None if it determines any row."""
    estimator = solved.estimator
    if not (isinstance(estimator, Linear) and solved.solution.basis):
        return None
    support = learn_support(solved, below=ALMOST_NONE)
    if isinstance(estimator, AbsorbedLinear):
        estimator = replace(estimator, anchors=anchors_of(solved, support))
    return replace(estimator, support=support) if support else None


def _refused(judge: Estimator, block: TableBlock) -> Array:
    return faulty_rows(judge.judge(block.encoded)[0], len(block.y))


def _count_undetermined(judge: Estimator, block: TableBlock) -> Array:
    return np.array([len(block.y), np.count_nonzero(_refused(judge, block))])


def _determined(judge: Estimator, read: BlockReader, partition: Partition) -> Array:
    keep = np.ones(partition.rows, bool)
    for block in read(partition):
        keep[block.positions - partition.first_row] = ~_refused(judge, block)
    return keep
