"""Predict, check and count: the one path from a request's values to its answer, for every protocol."""

import asyncio
from collections.abc import Callable, MutableMapping
from typing import Protocol, TypeVar

from service.errors import TooLarge
from service.features.faults import refuse_first
from service.limits import Limits
from service.model.decisions import Decision, Estimate
from service.model.prediction import Interval, Prediction
from service.numerics.arrays import Array
from service.serving.cache import Loaded

T = TypeVar("T")

# Either takes about ten milliseconds.
_LOOP_WORK = 10_000_000
_LOOP_BYTES = 1_000_000
_LOOP_DECODED_BYTES = 300_000
_TURN_SHARE = 0.03


class Asked(Protocol):
    """What a request wants beside the predictions."""

    @property
    def interval(self) -> Interval | None: ...
    @property
    def level(self) -> float: ...
    @property
    def explain(self) -> bool: ...
    @property
    def estimate(self) -> Estimate: ...
    @property
    def threshold(self) -> float | None: ...


class Models(Protocol):
    def get(self, reference: str) -> Loaded | None: ...
    async def load(self, reference: str) -> Loaded: ...


class TooSlowForLoop(Exception):
    """The request would hold up other predictions, and must be answered in a work process."""


class Serving:
    """What answers requests in one process: its models, its limits, and its count of rows by model."""

    def __init__(self, models: Models, limits: Limits, counts: MutableMapping[str, int], on_loop: bool) -> None:
        self.models, self.limits, self.counts, self.on_loop = models, limits, counts, on_loop
        self._turns = asyncio.Lock()

    async def take_turn(self) -> None:
        """Lets one sizeable request through in each round of the event loop, so that small ones pass many."""
        async with self._turns:
            await asyncio.sleep(0)

    def admit_decoding(self, size: int) -> None:
        """To be called before so many bytes are decoded to a Python object for each value."""
        if self.on_loop and size > _LOOP_DECODED_BYTES:
            raise TooSlowForLoop

    def must_wait(self, work: int, size: int) -> bool:
        """Whether so many multiplications and bytes must `take_turn`. More than the loop may do are sent off it."""
        share = work / _LOOP_WORK + size / _LOOP_BYTES
        if share > 1 and self.on_loop:
            raise TooSlowForLoop
        return share > _TURN_SHARE

    async def answer(
        self,
        loaded: Loaded,
        asked: Asked,
        rows: int,
        read: Callable[[], Array],
        write: Callable[[Loaded, Prediction], T],
    ) -> T:
        """Refuses a request past the limits before its rows are `read`, and any other at its first faulty row."""
        predictor, limits = loaded.predictor, self.limits
        work, size = predictor.row_cost(asked.interval is not None, asked.explain)
        if rows * work > limits.max_prediction_work or rows * size > limits.max_prediction_bytes:
            predictor.check(asked.interval, asked.level, asked.explain)
            raise _too_many(rows, limits.max_prediction_work // work, limits.max_prediction_bytes // size)
        if self.must_wait(rows * work, rows * size):
            await self.take_turn()
        values = read()
        prediction = predictor.predict(values, asked.interval, asked.level, asked.explain)
        if prediction.faults:
            refuse_first(prediction.faults)
        if asked.threshold or asked.estimate == "mean":
            (decision := Decision(asked.estimate, asked.threshold)).check(predictor.model)
            decision.apply(predictor.model, values, prediction, asked.interval, asked.level)
        written = write(loaded, prediction)
        self.counts[loaded.name] += len(values)
        return written


def _too_many(rows: int, most_by_work: int, most_by_size: int) -> TooLarge:
    setting = "WORK" if most_by_work < most_by_size else "BYTES"
    return TooLarge(
        "prediction_too_large",
        f"{rows:,} rows are too many: with this model and these options, a request takes up to "
        f"{min(most_by_work, most_by_size):,} (FITLINE_MAX_PREDICTION_{setting}). Send fewer at a time, or "
        "send a table to /predict/batch.",
    )
