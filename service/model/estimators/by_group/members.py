"""Answers some of a question's rows group by group, each by that group's own model."""

from collections.abc import Iterator

import numpy as np

from service.errors import Invalid
from service.features.binding import to_own_levels
from service.features.faults import IN_GROUP, RowFault
from service.model.fitted import FittedModel
from service.model.prediction import Prediction, Question
from service.numerics.arrays import Array


def rows_by_group(groups: Array, wanted: Array) -> Iterator[tuple[int, Array]]:
    """Each group among the `wanted` rows, with its rows."""
    rows = np.flatnonzero(wanted)
    rows = rows[groups[rows].argsort(stable=True)]
    for own in np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1) if len(rows) else ():
        yield int(groups[own[0]]), own


def blank_answer(model: FittedModel, question: Question) -> Prediction:
    """An answer of zeros, with every array that the question asks for."""
    rows, classes = len(question.values), len(model.classes)
    result = Prediction(np.zeros(rows, np.intp if classes else np.float64))
    if classes:
        result.probabilities, result.log_probabilities = np.zeros((rows, classes)), np.full((rows, classes), -np.inf)
    if question.interval:
        result.lower, result.upper = np.zeros((2, rows))
    if question.explain:
        result.baseline, result.contributions = np.zeros(rows), np.zeros((rows, len(model.schema.features)))
    return result


def ask_alone(model: FittedModel, member: FittedModel, question: Question) -> Prediction:
    """The answer of one group's own model, which may have fewer features, levels and classes than the whole."""
    blank, faults = blank_answer(model, question), list[RowFault]()
    try:
        member.estimator.check_question(member, question.interval, question.level, question.explain)
    except Invalid as error:
        detail = f"its group has no such answer. {error.detail}"
        faults.append(RowFault(error.code, np.arange(len(question.values)), lambda _: detail))
        question = question._replace(interval=None)
    places = [model.schema.places[name] for name in member.schema.names]
    values, gaps = question.values[:, places], None if question.gaps is None else question.gaps[:, places]
    for column, own in zip(values.T, member.schema.features, strict=True):
        if own.levels:
            faults += to_own_levels(column, model.schema.feature(own.name).levels, own, IN_GROUP)
    if model.classes and question.actual is not None:
        faults += to_own_levels(question.actual.copy(), model.classes, member.target, IN_GROUP)
    result = member.estimator.answer(member, question._replace(values=values, gaps=gaps))
    result.faults[:0] = faults
    if blank.contributions is not None:
        blank.contributions[:, places], result.contributions = result.contributions, blank.contributions
    if blank.probabilities is not None and blank.log_probabilities is not None:
        classes = np.array([model.target.positions[label] for label in member.classes])
        blank.probabilities[:, classes], result.probabilities = result.probabilities, blank.probabilities
        blank.log_probabilities[:, classes] = result.log_probabilities
        result.values, result.log_probabilities = classes[result.values], blank.log_probabilities
    return result
