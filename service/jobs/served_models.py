"""Hands the API process's loaded models to its work processes, which then need no database to predict."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from service.errors import FitlineError
from service.model.fitted import FittedModel
from service.model.predictor import Predictor
from service.serving.cache import Loaded


class Handover(NamedTuple):
    name: str
    version: int
    token: int
    """Stands for this loading of the version: a name and a number can come again after a deletion."""
    model: FittedModel | None
    """None if the work process holds it already."""


Ask = Callable[[str, Collection[int]], Handover | FitlineError]
"""From a reference, and the tokens of the models that a work process holds."""


class ModelLender:
    """The API process's side."""

    def __init__(self, load: Callable[[str], Loaded]) -> None:
        self._load = load
        self._tokens: WeakKeyDictionary[Predictor, int] = WeakKeyDictionary()
        self._numbers = itertools.count()

    def hand_over(self, reference: str, held: Collection[int]) -> Handover | FitlineError:
        try:
            name, version, predictor = self._load(reference)
        except FitlineError as error:
            return error
        token = self._tokens.setdefault(predictor, next(self._numbers))
        return Handover(name, version, token, None if token in held else replace(predictor.model, update_state=None))


class ServedModels:
    """A work process's side. It keeps the models that it used last, within `max_bytes`."""

    def __init__(self, ask: Ask, max_bytes: int) -> None:
        self._ask = ask
        self._max_bytes = max_bytes
        self._held: OrderedDict[int, Predictor] = OrderedDict()

    def get(self, reference: str) -> Loaded:
        given = self._ask(reference, list(self._held))
        if isinstance(given, FitlineError):
            raise given
        if given.model is not None:
            self._held[given.token] = Predictor(given.model)
        self._held.move_to_end(given.token)
        while len(self._held) > 1 and sum(held.nbytes for held in self._held.values()) > self._max_bytes:
            self._held.popitem(last=False)
        return Loaded(given.name, given.version, self._held[given.token])

    async def load(self, reference: str) -> Loaded:
        return self.get(reference)
