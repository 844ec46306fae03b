"""HC3 standard errors for a stack of least-squares fits, with the spreads that their prediction intervals follow."""

import numpy as np

from service.model.estimators.by_group.stack import Stack
from service.numerics.arrays import Array
from service.numerics.padded import PaddedRows
from service.numerics.spread import Spread
from service.training.methods.by_group.batches import Batches, Figures

# Residuals whose squares are below this share of the target's may be rounding, which a fit alone refines away.
_EXACT = 1e-12


def with_hc3(batches: Batches, allowed: Array) -> tuple[Stack, Array, dict[int, Spread]]:
    """The stack with those errors, which of the `allowed` groups have them, and the spreads that are not constant."""
    stack, encoder, spreads = batches.solved.stack, batches.rows.encoder, dict[int, Spread]()
    coefficients, squares = np.vstack([stack.origins[-1], stack.slopes]), stack.sums.squares(centred=False)[-1]

    def of_batch(groups: Array, rows: PaddedRows) -> tuple[Array, Figures]:
        fitted, ones = rows.times(coefficients[:, groups].T), np.ones(1)
        predicted, residuals = encoder.inverse_response(fitted + rows.offset), rows.y - fitted
        uneven = Spread.of_groups(predicted, np.abs(residuals) * np.sqrt(rows.weights), rows.weights > 0)
        spreads.update({groups.item(at): spread for at, spread in uneven.items()})
        return stack.rss[groups] > _EXACT * squares[groups], {
            "fitted": coefficients[:, groups],
            "roots": rows.sandwiched(rows.roots(ones), ones, residuals).transpose(1, 2, 0),
            "df": stack.df[groups],
            "sigmas": stack.sigmas[groups],
        }

    found, usual, _ = batches.fit(of_batch, allowed & (stack.df > 0))
    return found, usual, {group: spreads[group] for group in sorted(spreads) if usual[group]}
