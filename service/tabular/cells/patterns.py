"""What the parsers of written values share."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import numpy as np
import polars as pl
from numpy.typing import NDArray

from service.tabular.cells.kinds import Meanings

P = ParamSpec("P")
Floats = NDArray[np.float64]
Parsed = tuple[NDArray[np.intp], Meanings]
"""The positions of the cells that a parser could read, and their meanings."""
Parser = Callable[Concatenate[pl.Series, P], Parsed]


def reads(pattern: str) -> Callable[[Parser[P]], Parser[P]]:
    """Gives a parser only the cells that match, as finding them is far quicker than taking them apart."""

    def narrow(parse: Parser[P]) -> Parser[P]:
        @wraps(parse)
        def parse_matches(text: pl.Series, /, *arguments: P.args, **keywords: P.kwargs) -> Parsed:
            positions = np.flatnonzero(text.str.contains(pattern).to_numpy())
            if not len(positions):
                return positions, Meanings.words(0)
            read, found = parse(text.gather(positions), *arguments, **keywords)
            return positions[read], found

        return parse_matches

    return narrow


def distinct(text: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """The different texts, and which of them each cell has."""
    encoded = text.to_arrow().dictionary_encode()
    return pl.Series(encoded.dictionary), encoded.indices.to_numpy()


def figures(part: pl.Series) -> Floats:
    """A part of a time, with either decimal mark; 0 where it is left out."""
    return part.str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0).to_numpy()
