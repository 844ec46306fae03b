"""A model's inputs: each source column, how it was spelled, and what training learned about it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain, compress, repeat

import numpy as np
from msgspec.structs import force_setattr

from service.clocks import Clock, clock_named
from service.features.frozen import Frozen
from service.numerics.arrays import Array
from service.tabular.schema import ColumnType
from service.tabular.spelling import MISSING, ExpectedColumn, Spelling, missing_numbers

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
BOOLEAN_LEVELS = ("false", "true")
UNKNOWN = -1.0
"""The value of a level that training never saw."""


def number_text(value: float) -> str:
    """The one spelling of a number that serves as a category's level."""
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)


def complex_text(value: complex) -> str:
    return f"{number_text(value.real)}{'-' if value.imag < 0 else '+'}{number_text(abs(value.imag))}j"


def positions_among(numbers: Array, values: Array) -> Array:
    """Where each value stands among rising `numbers`: `UNKNOWN` if it is not one, and NaN for NaN."""
    if not len(numbers):
        return np.where(np.isnan(values), np.nan, UNKNOWN)
    places = np.minimum(np.searchsorted(numbers, values), len(numbers) - 1)
    return np.where(numbers[places] == values, places, np.where(np.isnan(values), np.nan, UNKNOWN))


class Feature(Frozen, frozen=True, dict=True):
    """A source column as a model takes it.

    Every value is one number: a level's position, 0 or 1, days since 1970, or the number itself.
    """

    name: str
    type: ColumnType
    levels: tuple[str, ...] = ()
    """In sorted order; those made from numbers sort as numbers."""
    level_type: ColumnType = "category"
    """The type of the column that the levels came from."""
    minimum: float | None = None
    maximum: float | None = None
    fill: complex | None = None
    """What stands in for a missing value."""
    spelling: Spelling | None = None
    """None in a model that never saw its column's text."""
    is_key: bool = False
    """It says which group a row is of, and makes no term."""
    is_open: bool = False
    """It takes a value that training never saw and, unless it is a key or has a `fill` of its own, a gap."""

    def __post_init__(self) -> None:
        if self.is_open and self.fill is None and not self.is_key:
            force_setattr(self, "fill", math.nan)
        # Real features stay in real arithmetic, however their numbers were stored.
        if self.fill is not None and self.type != "complex":
            force_setattr(self, "fill", self.fill.real)

    @property
    def keeps_gaps(self) -> bool:
        """Whether a missing value is taken as it is."""
        return self.fill is not None and math.isnan(self.fill.real)

    @property
    def labels(self) -> tuple[str, ...]:
        """What its values 0, 1… stand for: a category's levels, or false and true. Empty for any other type."""
        return BOOLEAN_LEVELS if self.type == "boolean" else self.levels

    def spanning(self, count: int) -> Array:
        """So many values, evenly over its training range or its labels."""
        if self.labels:
            return np.linspace(0, len(self.labels) - 1, count).round()
        return np.linspace(self.minimum or 0, self.maximum or 0, count)

    @property
    def source_type(self) -> ColumnType:
        """What its column holds: a category may have been made from numbers or booleans."""
        return self.level_type if self.type == "category" else self.type

    @property
    def timezone(self) -> str | None:
        """The name of the clock that its dates are on, if their column had a zone or offsets."""
        return self.spelling.timezone if self.spelling else None

    @property
    def clock(self) -> Clock | None:
        return clock_named(self.timezone) if self.timezone else None

    @cached_property
    def expected(self) -> ExpectedColumn:
        return ExpectedColumn(
            self.name, self.source_type, self.spelling, self.levels if self.source_type == "category" else ()
        )

    @cached_property
    def missing_codes(self) -> list[float]:
        """The numbers, such as -999, that stood for a missing value in training."""
        return missing_numbers(self.spelling.missing_values) if self.spelling else []

    @cached_property
    def gap_texts(self) -> list[str]:
        """The texts that stand for a missing value, rather than for a level."""
        own = self.spelling.missing_values if self.spelling else None
        return [text for text in ("", *(MISSING if own is None else own)) if text not in self.positions]

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.levels, range(len(self.levels)), strict=True))

    @cached_property
    def level_numbers(self) -> Array:
        """What the source column holds on each level, where that is not text."""
        if self.level_type == "boolean":
            return np.array([BOOLEAN_LEVELS.index(level) for level in self.levels], np.float64)
        return np.array(self.levels, np.float64)

    @cached_property
    def number_positions(self) -> dict[float, int]:
        return dict(zip(self.level_numbers.tolist(), range(len(self.levels)), strict=True))

    def lookup(self, texts: Iterable[str]) -> Array:
        """For a text column with these levels, what `values_of` needs."""
        return np.fromiter(chain(map(self.positions.get, texts, repeat(UNKNOWN)), [math.nan]), np.float64)

    def values_of(self, source: Array, lookup: Array | None = None) -> Array:
        """From a source column, as `Partition.read` gives it. NaN is missing; a level may be `UNKNOWN`."""
        if lookup is not None:
            values: Array = lookup[source]
            return values
        return positions_among(self.level_numbers, source) if self.type == "category" else source

    def show(self, value: complex) -> float | str:
        """A value as users write it."""
        if self.type == "category":
            return self.levels[int(value.real)]
        if self.type == "complex":
            return complex_text(complex(value))
        if self.type == "datetime" and self.clock:
            instant = np.array([value.real])
            milliseconds = round(self.clock.local(instant)[0] * 86_400_000) % 86_400_000
            return str(self.clock.written(instant, "ms" if milliseconds % 1000 else "s" if milliseconds else "D")[0])
        if self.type == "datetime":
            moment = EPOCH + timedelta(seconds=round(value.real * 86_400, 3))
            return moment.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
        return float(value.real)


@dataclass(frozen=True)
class InputSchema:
    """The columns that a model reads. It is stored with the model, and every route reads rows through it."""

    features: tuple[Feature, ...]
    """What a caller sends. A matrix of values has them in this order."""
    target: Feature
    weights: Feature | None = None
    time: Feature | None = None
    """What orders a time series. Its tables have it, and its callers do not send it."""

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def keys(self) -> tuple[Feature, ...]:
        """The features that say which group a row is of. They come last."""
        return self.features[len(self.inputs) :]

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The features that are not keys."""
        return tuple(feature for feature in self.features if not feature.is_key)

    @cached_property
    def columns(self) -> tuple[Feature, ...]:
        """The features, then any time, then the target: the columns of a time series' rows."""
        return (*self.features, *filter(None, [self.time]), self.target)

    @cached_property
    def imputes(self) -> bool:
        return any(feature.fill is not None and not feature.keeps_gaps for feature in self.features)

    @cached_property
    def is_open(self) -> bool:
        return any(feature.is_open for feature in self.inputs)

    @cached_property
    def is_complex(self) -> bool:
        return self.target.type == "complex"

    @cached_property
    def dtype(self) -> type[np.inexact]:
        return np.complex128 if self.is_complex else np.float64

    @cached_property
    def plain_places(self) -> list[int]:
        """Of the features for which a finite number needs no further reading."""
        plain = [f.type == "number" and not f.missing_codes and not self.is_complex for f in self.features]
        return list(compress(range(len(plain)), plain))

    @cached_property
    def other_places(self) -> list[int]:
        return sorted(set(range(len(self.features))).difference(self.plain_places))

    @cached_property
    def strictest_plain(self) -> Feature:
        """The plain feature whose usual text is usual for all: with a decimal comma, `1.500` is not 1.5."""
        plain = [self.features[at] for at in self.plain_places]
        return max(plain, key=lambda feature: bool(feature.spelling and feature.spelling.decimal == ","))

    @cached_property
    def with_weights(self) -> "InputSchema":
        """With the weights as one more feature, which may be missing: what a prediction interval reads."""
        if self.weights is None or self.weights.name in self.places:
            return self
        return replace(self, features=(*self.features, self.weights._replace(fill=math.nan)))

    @cached_property
    def with_time(self) -> "InputSchema":
        """The schema with the time as one more feature, which may be missing: a row may say which step it is for."""
        return replace(self, features=(*self.features, *(f._replace(fill=math.nan) for f in [self.time] if f)))

    def feature(self, name: str) -> Feature:
        return self.features[self.places[name]]

    def levels_of(self, name: str) -> tuple[str, ...]:
        return self.feature(name).levels

    def expected(self) -> list[ExpectedColumn]:
        """How to read a table that has the target too."""
        columns = (*self.with_weights.features, *filter(None, [self.time]), self.target)
        return list({feature.name: feature.expected for feature in columns}.values())
