"""HC3 standard errors for a stack of least-squares fits, with the spreads that their prediction intervals follow."""

from dataclasses import replace

import numpy as np

from service.model.estimators.by_group.stack import Estimates, Stack
from service.numerics.arrays import Array
from service.numerics.padded import PaddedRows
from service.numerics.spread import Spread
from service.training.methods.by_group.batches import MOST_GATHERED_ROWS, Gathering

# Residuals whose squares are below this share of the target's may be rounding, which a fit alone refines away.
_EXACT = 1e-12


def with_hc3(stack: Stack, gathering: Gathering, allowed: Array) -> tuple[Stack, Array, dict[int, Spread]]:
    """The stack with those errors, which of the `allowed` groups have them, and the spreads that are not constant."""
    coefficients, encoder = np.vstack([stack.origins[-1], stack.slopes]), gathering.rows.encoder

    def of_batch(groups: Array, rows: PaddedRows) -> tuple[Array, dict[int, Spread]]:
        fitted, ones = rows.times(coefficients[:, groups].T), np.ones(1)
        predicted, residuals = encoder.inverse_response(fitted + rows.offset), rows.y - fitted
        spreads = Spread.of_groups(predicted, np.abs(residuals) * np.sqrt(rows.weights), rows.weights > 0)
        return rows.sandwiched(rows.roots(ones), ones, residuals), spreads

    wanted = allowed & (stack.df > 0) & (stack.sums.count <= MOST_GATHERED_ROWS)
    wanted &= stack.rss > _EXACT * stack.sums.squares(centred=False)[-1]
    roots, spreads = np.full((len(allowed), len(coefficients), len(coefficients)), np.nan), dict[int, Spread]()
    for groups, (found, uneven) in gathering.map(of_batch, wanted):
        roots[groups] = found
        spreads |= {groups.item(at): spread for at, spread in uneven.items()}
    usual = np.isfinite(roots).all(axis=(1, 2))
    figures = (np.where(usual, each, 0) for each in (coefficients[0], roots.transpose(1, 2, 0), stack.df, stack.sigmas))
    stack = replace(stack, estimates=Estimates(*figures))
    return stack, usual, {group: spread for group, spread in spreads.items() if usual[group]}
