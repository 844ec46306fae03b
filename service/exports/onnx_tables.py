"""A smooth's table as nodes of an ONNX graph.

Each axis is laid out as its knots or levels, a cell of zeros for an unseen level, the cell for a gap, and zeros again.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from service.exports.onnx_expressions import Graph
from service.numerics.arrays import Array
from service.numerics.smoothing.priors import Axis

Corners = list[tuple[str, str | None]]
"""The cells that each row reads, and its share in each, as rows × 1; None where that is 1."""


def corners_of(graph: Graph, axis: Axis, value: str) -> Corners:
    """Of a number, which is NaN where it is missing; or of a category's place in that layout."""
    if axis.knots is None:
        return [(value, None)]
    missing = graph.add("IsNaN", value)
    x = graph.add("Clip", graph.add("Where", missing, axis.knots[0], value), axis.knots[0], axis.knots[-1])
    cell = graph.add("Sub", graph.reached(x, axis.knots), 1)
    beyond = graph.add("Sub", x, graph.add("Gather", axis.knots, cell))
    onward = graph.add("Div", beyond, graph.add("Gather", np.append(np.diff(axis.knots), 1), cell))
    cell, onward = graph.add("Where", missing, axis.count + 1, cell), graph.column(onward)
    return [(cell, graph.add("Sub", 1.0, onward)), (graph.add("Add", cell, 1), onward)]


def table_values(graph: Graph, axes: Sequence[Axis], corners: Sequence[Corners], cells: Array) -> str:
    """rows × sums, from a table with an axis for each variable and then one for the sums."""
    for at, axis in enumerate(axes):
        cells = np.insert(cells, [axis.count, axis.size] + [axis.size] * (not axis.gap), 0, axis=at)
    table, parts = graph.add("Identity", cells), []
    for corner in product(*corners):
        places = graph.add("Concat", *(graph.column(cell) for cell, _ in corner), axis=1)
        values = graph.add("GatherND", table, places)
        for _, share in corner:
            values = graph.add("Mul", values, share) if share else values
        parts.append(values)
    return graph.add("Sum", *parts)
