"""A model's predictions for a table's rows, beside what happened. Every score is made from these."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from service.features.faults import faulty_rows, refuse_first
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.numerics.losses import Loss
from service.rows.passes import LocalPasses, Passes
from service.rows.selection import Selection
from service.tabular.table import HeldPartition, Partition, Table

T = TypeVar("T")

_NONE = np.zeros(0, np.intp)
# A row has a prediction even if its group has no interval, or if only a bound overflows.
_OF_THE_BOUNDS = ("no_interval", "out_of_range")


@dataclass(frozen=True)
class Predicted:
    """Some rows' targets, and what a model said of them. The rows are the last axis of every array."""

    actual: Array
    """Numbers or, for a classifier, positions among the classes."""
    predicted: Array
    """Numbers or, from a classifier, classes × rows: log probabilities, or the shares of a vote."""
    weights: Array | None = None
    is_vote: bool = False
    positions: Array = field(default_factory=lambda: _NONE)
    """Where the rows stand in their table. Rows that are only scored as one group need neither this nor `groups`."""
    groups: Array = field(default_factory=lambda: _NONE)
    bounds: Array | None = None
    """The lower and upper ends of the 95% prediction interval; NaN for a row without one."""
    residuals: Array | None = None
    deviances: Array | None = None
    """These two are as in a `Prediction`."""
    extrapolated: Array | None = None
    times: Array | None = None
    naive: Array | None = None
    """Of a time series: the value a step before, and that a season before."""
    steps: Array | None = None
    """Each row's time as it is written, where it is a step of transactions and no row of the table."""
    threshold: float | None = None
    """Of two classes, the probability above which the second is answered, where that is not a half."""
    are_chances: bool = False
    """Whether numbers are the probabilities of 1, and so are scored as a classifier's too."""
    unscored: Counter[str] = field(default_factory=Counter)
    """How many other rows the model could not predict, by the code of their fault."""

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, rows: Array) -> "Predicted":
        arrays: dict[str, Any] = {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return replace(self, **{name: array[..., rows] for name, array in arrays.items()})

    @property
    def is_classes(self) -> bool:
        return self.predicted.ndim == 2

    @property
    def probabilities(self) -> Array:
        return self.predicted if self.is_vote else np.exp(self.predicted)

    @property
    def chosen(self) -> Array:
        """The class that is answered for each row."""
        figures = self.predicted
        if not self.is_classes:
            return np.asarray(figures > (self.threshold or 0.5), np.intp)
        if len(figures) != 2:
            return np.asarray(figures.argmax(axis=0))
        second = figures[1] > figures[0] if self.threshold is None else self.probabilities[1] > self.threshold
        return np.asarray(second, np.intp)

    def losses(self, loss: Loss) -> Array:
        return loss.per_row(self.actual, self.probabilities if loss.name == "brier" else self.predicted)

    def place(self, row: int) -> str:
        return f"Data row {self.positions[row] + 1}" if self.steps is None else f"The step {self.steps[row]}"


@dataclass(frozen=True)
class Predictions:
    """What one model predicts for some of a table's rows. It is worked out partition by partition, in a pass."""

    model: FittedModel
    predict: Callable[[Partition], Predicted]
    """It travels to where the pass runs."""
    partitions: Sequence[Partition]
    passes: Passes
    steps: int | None = None
    """How many steps the table's rows make, if they are transactions."""

    @staticmethod
    def held(model: FittedModel, predicted: Predicted) -> "Predictions":
        """The predictions that are in memory already."""
        return Predictions(model, lambda _: predicted, [HeldPartition({}, 0, len(predicted))], LocalPasses())

    def map(self, function: Callable[[Predicted], T]) -> Iterator[T]:
        return self.passes.map(partial(_apply, function, self.predict), self.partitions)


def predictions_of(
    model: FittedModel,
    selection: Selection,
    table: Table,
    passes: Passes,
    *,
    bounded: bool = True,
    classes: tuple[str, ...] | None = None,
    strict: bool = False,
) -> Predictions:
    """The selected rows, as the model's callers would get them. Their `classes` are the model's own by default.

    With `strict`, a value that is itself wrong is refused; otherwise its row goes unscored.
    """
    predictor = Predictor(model)
    interval: Interval | None = "prediction" if bounded and predictor.offers("prediction") else None
    classes = model.classes if classes is None else classes
    places = np.array([classes.index(label) if label in classes else -1 for label in model.classes], np.intp)
    task = partial(_predict, predictor, selection, interval, (places, len(classes)), strict)
    return Predictions(model, task, table.partitions, passes)


def _apply(function: Callable[[Predicted], T], predict: Callable[[Partition], Predicted], partition: Partition) -> T:
    with np.errstate(all="ignore"):
        return function(predict(partition))


def _predict(
    predictor: Predictor,
    selection: Selection,
    interval: Interval | None,
    classes: tuple[Array, int],
    strict: bool,
    partition: Partition,
) -> Predicted:
    model, picked = predictor.model, selection.read(partition)
    count, unscored = len(picked.y), Counter(unknown_category=picked.skipped.unknown)
    if not count:
        return Predicted(_NONE, _NONE, unscored=unscored)
    columns = picked.columns
    if picked.weights is not None and predictor.inputs(interval) is not model.schema:
        columns = [*columns, picked.weights]
    values = np.asarray(columns, model.schema.dtype).reshape(-1, count)
    found = predictor.predict(values.T, interval, actual=picked.y)
    refuse_first([fault for fault in found.faults if strict and fault.code == "invalid_value"], picked.place)
    answered = np.ones(count, bool)
    for fault in found.faults:
        if fault.code not in _OF_THE_BOUNDS:
            unscored[fault.code] += int(np.count_nonzero(answered[fault.rows]))
            answered[fault.rows] = False
    actual, predicted = picked.y, found.values
    if found.probabilities is not None:
        actual, predicted = classes[0][actual.astype(np.intp)], _among_classes(found, *classes)
    answered &= (
        np.isfinite(found.values)
        if found.probabilities is None
        else np.isfinite(found.probabilities).all(1) & (actual >= 0)
    )
    rows = Predicted(
        actual,
        predicted,
        None if picked.weights is None else picked.weights.real,
        not model.estimator.gives_log_odds,
        picked.positions,
        model.groups.keys.find(values[len(model.schema.inputs) : len(model.schema.features)], count),
        None
        if found.lower is None
        else np.where(faulty_rows(found.faults, count), np.nan, np.array([found.lower, found.upper])),
        found.residuals,
        found.deviances,
        np.zeros(count, bool) if found.extrapolated is None else found.extrapolated,
        are_chances=model.gives_chances,
        unscored=unscored,
    )
    return rows if answered.all() else rows.take(np.flatnonzero(answered))


def _among_classes(found: Prediction, places: Array, count: int) -> Array:
    """A classifier's figures with its classes at these places among `count`. The others get no chance."""
    assert found.probabilities is not None
    own = (found.probabilities if found.log_probabilities is None else found.log_probabilities).T
    figures = np.full((count + 1, own.shape[1]), 0.0 if found.log_probabilities is None else -np.inf)
    figures[places] = own
    return figures[:-1]
