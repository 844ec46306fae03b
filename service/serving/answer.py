"""Predict, check and count: the one path from a request's values to its answer, for every protocol."""

import asyncio
from collections.abc import Callable, MutableMapping
from typing import Protocol, TypeVar

from service.features.faults import refuse_first
from service.model.estimator import Interval
from service.numerics.arrays import Array
from service.serving.cache import Loaded
from service.serving.predictor import Prediction

T = TypeVar("T")


class Asked(Protocol):
    """What a request wants beside the predictions."""

    @property
    def interval(self) -> Interval | None: ...
    @property
    def level(self) -> float: ...
    @property
    def explain(self) -> bool: ...


async def answer(
    loaded: Loaded,
    values: Array,
    asked: Asked,
    write: Callable[[Loaded, Prediction], T],
    counts: MutableMapping[str, int],
) -> T:
    """Refuses the request at its first row without an answer. Slow work runs off the event loop."""
    if loaded.predictor.is_slow(len(values), asked.interval is not None):
        written = await asyncio.to_thread(_answer, loaded, values, asked, write)
    else:
        written = _answer(loaded, values, asked, write)
    counts[loaded.name] += len(values)
    return written


def _answer(loaded: Loaded, values: Array, asked: Asked, write: Callable[[Loaded, Prediction], T]) -> T:
    prediction = loaded.predictor.predict(values, asked.interval, asked.level, asked.explain)
    if prediction.faults:
        refuse_first(prediction.faults)
    return write(loaded, prediction)
