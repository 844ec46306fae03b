"""The one implementation of prediction. Every route, and every score, decodes its rows to a matrix and comes here."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from service.errors import Invalid, Notice, listed, quoted
from service.features.faults import RowFault
from service.features.schema import UNKNOWN, InputSchema
from service.model.estimators.shortcuts.planes import FEW_VALUES
from service.model.extent import in_all
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL, Interval, Prediction, Question
from service.numerics.arrays import Array

_CHUNK_CELLS = 1 << 20
# A number in JSON, with the signs around it.
_FIGURE_BYTES = 24
_FIGURES = ("values", "probabilities", "lower", "upper", "baseline", "contributions")


class Predictor:
    """A model made ready to answer: it finds each row's group, fills gaps and warns. The estimator does the rest."""

    def __init__(self, model: FittedModel) -> None:
        self.model, self.schema = model, model.schema
        self._input_count, self._feature_count = len(model.schema.inputs), len(model.schema.features)
        self._chunk_rows = max(_CHUNK_CELLS // model.encoder.width, 1)
        self._work = [model.estimator.work(model.encoder.width, interval) for interval in (False, True)]
        labels = [len(label.encode()) for label in model.classes]
        answer_bytes = (1 + len(labels)) * _FIGURE_BYTES + sum(labels) + max(labels, default=0)
        self._row_bytes = np.dtype(model.schema.dtype).itemsize * self._feature_count + answer_bytes
        self._explanation_bytes = sum(len(name.encode()) + _FIGURE_BYTES for name in ["", *model.schema.names])

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.model,)

    def prepared(self) -> Self:
        """Itself, once it has built all that a first request would otherwise wait for."""
        model = self.model
        model.estimator.prepare()
        model.groups.keys.find(model.groups.keys.values[:, :1], 1)
        _ = model.shortcut, model.groups.by_key, model.extent.holds([], 0), self.nbytes
        return self

    @cached_property
    def nbytes(self) -> int:
        """Roughly the memory that it holds, with the Python objects of the report."""
        model, state = self.model, self.model.update_state
        parts = model.conformal, model.history, model.path, state, state and state.summary
        arrays = sum(getattr(value, "nbytes", 0) for part in parts if part for value in vars(part).values())
        wholes = model.estimator, model.groups, model.by_group, model.extent, model.shortcut
        arrays += sum(whole.nbytes for whole in wholes if whole is not None)
        levels = sum(len(feature.levels) for feature in self.schema.features)
        return 8_000 + 2_000 * len(model.report.coefficients) + 150 * levels + arrays

    def inputs(self, interval: Interval | None) -> InputSchema:
        """What to read from each row: the `schema`, and perhaps one more value that a row may leave out."""
        return self.model.estimator.inputs(self.model, interval)

    def row_cost(self, interval: bool, explain: bool) -> tuple[int, int]:
        """About how many multiplications a row takes, and how many bytes its values and its answer."""
        size = self._row_bytes + interval * 2 * _FIGURE_BYTES + explain * self._explanation_bytes
        return self._work[interval] or 1, size

    def check(self, interval: Interval | None, level: float, explain: bool) -> None:
        """Refuses what this model cannot give, whatever the rows."""
        self.model.estimator.check_question(self.model, interval, level, explain)

    def offers(self, interval: Interval, level: float = LEVEL) -> bool:
        try:
            self.check(interval, level, explain=False)
        except Invalid:
            return False
        return True

    def predict(
        self,
        values: Array,
        interval: Interval | None = None,
        level: float = LEVEL,
        explain: bool = False,
        actual: Array | None = None,
    ) -> Prediction:
        """Answers rows × the features of `schema` or of `inputs`: finite, or NaN where the feature has a `fill`."""
        model = self.model
        if interval or explain:
            self.check(interval, level, explain)
        shortcut = None if interval or explain or actual is not None else model.shortcut
        if values.size > FEW_VALUES:
            values = np.asfortranarray(values)  # NumPy is slow along short rows.
        elif shortcut and (usual := self._usual_groups(values)) and (quick := shortcut(values, usual)) is not None:
            return Prediction(quick)
        warnings: list[Notice] = []
        groups, faults = model.groups.route(values.T[self._input_count : self._feature_count])
        # A row without a group, and without a fault for that, is of a new one that the model takes.
        has_new = not faults and groups.min(initial=0) < 0
        question = Question(
            values, np.maximum(groups, 0) if faults else groups, interval, level, explain, actual=actual
        )
        question = self._filled(self._without_optional(question, faults, warnings), warnings)
        if self.schema.is_open:
            warnings += self._about_unseen(question.values)
        if has_new:
            new = groups < 0
            message = f"Row {new.argmax() + 1}: the model has no rows of this group, so it gets the common fit."
            warnings.append(Notice("new_group", message + in_all(new, "are like that")))
            groups, shortcut = np.maximum(groups, 0), None
        outside = model.extent.outside(self.schema.inputs, question.values, groups, warnings)
        if shortcut and not faults and (quick := shortcut(question.values, groups)) is not None:
            return Prediction(quick, extrapolated=outside, warnings=warnings)
        with np.errstate(all="ignore"):
            result = self._answer(question)
        hidden = result.extrapolated
        if hidden is not None and (hidden := hidden if outside is None else hidden & ~outside).any():
            message = (
                f"Row {hidden.argmax() + 1}: each feature is within its range, but no training row was near this "
                f"combination of them.{in_all(hidden, 'are like that')}"
            )
            warnings.append(Notice("extrapolation", message))
            outside = hidden if outside is None else outside | hidden
        result.extrapolated, result.warnings = outside, warnings + result.warnings
        result.faults = faults + result.faults + self._overflows(result, question.values)
        return result

    def _usual_groups(self, values: Array) -> list[int] | None:
        """The groups of a few rows, or None if any row needs a closer look."""
        groups, by_key, holds = [], self.model.groups.by_key, self.model.extent.holds
        for row in values.real.tolist():
            group = by_key.get(tuple(row[self._input_count :]))
            if group is None or not holds(row, group):
                return None
            groups.append(group)
        return groups

    def _without_optional(self, question: Question, faults: list[RowFault], warnings: list[Notice]) -> Question:
        """The question with the value that a row may leave out, its weight or its time, set apart from the rest."""
        values, count = question.values, self._feature_count
        if not (self.schema.weights and self.model.mean_weight and question.interval == "prediction"):
            has_more = values.shape[1] > count
            return question._replace(values=values[:, :count], times=values[:, count]) if has_more else question
        name = self.schema.weights.name
        place = self.schema.places.get(name, count)
        weights = values[:, place].real if place < values.shape[1] else np.full(len(values), np.nan)
        faults += RowFault.where(weights < 0, "negative_weight", lambda _: f"the weight {quoted(name)} is negative.")
        if not (given := weights > 0).all():
            usual = self.model.extent.mean_weights.take(question.groups)
            weights = np.where(given, weights, np.where(question.groups < 0, self.model.mean_weight, usual))
            message = (
                f"Row {given.argmin() + 1} has no weight {quoted(name)}, so its interval is for the mean weight in "
                f"training, {weights[given.argmin()]:.6g}."
            )
            warnings.append(Notice("mean_weight", message))
        return question._replace(values=values[:, :count], weights=weights)

    def _filled(self, question: Question, warnings: list[Notice]) -> Question:
        fills = self.model.extent.fills
        if not len(fills) or not (gaps := np.isnan(question.values)).any():
            return question
        names = listed(self.schema.names[index] for index in np.flatnonzero(gaps.any(axis=0)))
        warnings.append(Notice("imputed", f"Missing values of {names} were filled in as in training."))
        values = question.values.copy("K")
        np.copyto(values[:, : len(fills)], fills.take(question.groups, axis=1).T, where=gaps[:, : len(fills)])
        return question._replace(values=values, gaps=gaps)

    def _about_unseen(self, values: Array) -> Iterator[Notice]:
        """The warnings about a level, or a gap, that training never saw in a feature which takes it all the same."""
        for code, places, what in self._may_be_unseen:
            columns = values.take(places, axis=1)
            if (unseen := columns == UNKNOWN if code == "new_level" else np.isnan(columns)).any():
                rows, names = (
                    np.asarray(unseen.any(axis=1)),
                    listed(self.schema.names[at] for at in places[unseen.any(axis=0)]),
                )
                message = (
                    f"Row {rows.argmax() + 1}: training never saw {what} of {names}, so it gets the average effect."
                )
                yield Notice(code, message + in_all(rows, "are like that"))

    @cached_property
    def _may_be_unseen(self) -> list[tuple[str, Array, str]]:
        spec, features = self.model.spec, self.schema.features
        learned = {name for at, axis in self.model.encoder.axes.items() if axis.gap for name in spec.sources[at]}
        return [
            ("new_level", np.flatnonzero([f.is_open and bool(f.levels) for f in features]), "this level"),
            ("imputed", np.flatnonzero([f.keeps_gaps and f.name not in learned for f in features]), "a missing value"),
        ]

    def _answer(self, question: Question) -> Prediction:
        """The estimator's answer, asked for in chunks whose design stays small."""
        count, size, answer = len(question.values), self._chunk_rows, partial(self.model.estimator.answer, self.model)
        if count <= size:
            return answer(question)
        chunks = (slice(start, start + size) for start in range(0, count, size))
        return Prediction.gathered(
            ((np.arange(*rows.indices(count)), answer(question.take(rows))) for rows in chunks), count
        )

    def _overflows(self, result: Prediction, values: Array) -> list[RowFault]:
        def describe(row: int) -> str:
            index = int(np.nan_to_num(np.abs(values[row])).argmax())
            name, size = quoted(self.schema.names[index]), abs(values[row, index])
            return f"{name} is so large ({size:.3g}) that the answer overflows."

        faults = []
        for figure in _FIGURES if values.size else ():
            array = getattr(result, figure)
            if array is not None and np.count_nonzero(finite := np.isfinite(array)) < array.size:
                faults += RowFault.where(~finite.reshape(len(array), -1).all(axis=1), "out_of_range", describe)
        return faults
