"""A region's public holidays, from the `holidays` package. A model keeps the days, so an upgrade changes no answer."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import Self

import numpy as np

from service.errors import Invalid, listed, quoted
from service.features.formula_syntax import Node, invalid_formula
from service.features.functions.base import Constants, Function
from service.numerics.arrays import Array

# The package's own rules end in 2100.
_YEARS = range(1950, 2101)
_EPOCH = date(1970, 1, 1).toordinal()
# The package marks a day that the moon has yet to settle. It is the same holiday.
_ESTIMATED = re.compile(r" \(estimated\)|, estimated(?=\))")
_DAYS = re.compile(r"(-?[0-9]{1,7} )*")
_MOST_NAMED = 30
_OTHER, _ON_WEEKEND = "other", "any, on a weekend"


@dataclass(frozen=True)
class Holidays:
    """The holidays' `days` since 1970, in order, and which of the `names` each one has."""

    region: str
    names: tuple[str, ...]
    days: tuple[int, ...]
    kinds: tuple[int, ...]
    weekend: tuple[int, ...] = ()
    """The region's days of rest, from 0 for Monday."""

    def since(self, first: float, last: float) -> Self:
        """From the day `first` on. Those that came most often by the day `last` keep their names; others share one.

        One that falls on a weekend changes less, so it is listed a second time, under a last name for all such.
        """
        days, kinds = np.array(self.days, np.int64), np.array(self.kinds, np.int64)
        days, kinds = days[days >= first], kinds[days >= first]
        counts = np.bincount(kinds[days <= last], minlength=len(self.names))
        named = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_NAMED)])
        places = np.full(len(self.names), len(named))
        places[named] = np.arange(len(named))
        names = (*(self.names[kind] for kind in named), _OTHER, _ON_WEEKEND)
        again = [(day, len(names) - 1) for day in days.tolist() if (day + 3) % 7 in self.weekend]
        pairs = sorted([*zip(days.tolist(), places[kinds].tolist(), strict=True), *again])
        return replace(self, names=names, days=tuple(day for day, _ in pairs), kinds=tuple(kind for _, kind in pairs))

    def counts(self, first: Array, following: Array) -> Array:
        """Along a new last axis, how often each comes from the day `first` up to, but not on, the day `following`."""
        totals = np.zeros((len(self.days) + 1, len(self.names)))
        totals[np.arange(1, len(totals)), np.array(self.kinds, np.int64)] = 1
        totals = totals.cumsum(axis=0)
        return np.asarray(totals[np.searchsorted(self.days, following)] - totals[np.searchsorted(self.days, first)])

    def is_sound(self) -> bool:
        in_order = list(self.days) == sorted(self.days) and all(abs(day) < 10**7 for day in self.days)
        named = 0 < len(self.names) <= _MOST_NAMED + 2 and set(self.kinds) <= set(range(len(self.names)))
        return in_order and named and len(self.days) == len(self.kinds) <= 100 * len(_YEARS)


@lru_cache(64)
def holidays_of(region: str) -> Holidays:
    """Of a country, as `US`, or of a part of one, as `DE-BY`."""
    import holidays  # It takes a while, and most processes never need it.

    country, _, part = (region := region.strip().upper()).partition("-")
    parts = holidays.list_supported_countries().get(country)
    if parts is None:
        raise Invalid("invalid_option", f"Holidays need a country's code, as US or DE-BY, not {quoted(region)}.")
    if part and part not in (spelled := {name.upper(): name for name in parts}):
        others = f"It has {listed(parts)}." if parts else "Name the country alone."
        raise Invalid("invalid_option", f"{country} has no holidays for a part {quoted(part)}. {others}")
    # It warns of each year for which a country's lunar holidays are not yet known.
    with warnings.catch_warnings(action="ignore"):
        found = holidays.country_holidays(country, spelled[part] if part else None, _YEARS, language="en_US")
    named = {day.toordinal() - _EPOCH: _ESTIMATED.sub("", found.get_list(day)[0]) for day in sorted(found)}
    kinds = {name: kind for kind, name in enumerate(dict.fromkeys(named.values()))}
    weekend = tuple(sorted(found.weekend))
    return Holidays(region, tuple(kinds), tuple(named), tuple(map(kinds.__getitem__, named.values())), weekend)


@lru_cache(64)
def days_in(text: str) -> Array:
    """The days that `Holiday` keeps as one text."""
    return np.array(text.split(), np.int64)


class Holiday(Function):
    """1 on a public holiday, and else 0. Its constants are the region, and its holidays' days as one text."""

    signature = ("x", "region")
    takes_dates = recurs = True

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        days, given = days_in(constants[1]), np.floor(inputs[0])
        return np.asarray(days.searchsorted(given, "right") - days.searchsorted(given), np.float64)

    def read(self, arguments: Sequence[Node]) -> Constants:
        (region,) = arguments
        if region.kind != "text":
            raise invalid_formula(region.position, "a country's code in quotes is needed here, as 'US' or 'DE-BY'.")
        try:
            found = holidays_of(region.value)
        except Invalid as error:
            raise invalid_formula(region.position, error.detail) from None
        return found.region, "".join(f"{day} " for day in found.days)

    def written(self, constants: Constants) -> list[str]:
        return [f"'{constants[0]}'"]

    def is_sound(self, constants: Constants) -> bool:
        if len(constants) != 2 or not all(isinstance(constant, str) for constant in constants):
            return False
        return bool(_DAYS.fullmatch(constants[1]) and (np.diff(days_in(constants[1])) > 0).all())
