"""Least squares in exact rational arithmetic: the oracle that has no rounding."""

from fractions import Fraction

import numpy as np


def exactly(values):
    return np.array([Fraction(value) for value in np.asarray(values, float).tolist()], object)


def least_squares(columns, y, weights=None):
    """`columns` are arrays of Fractions. Gauss-Jordan on the normal equations."""
    design = np.array(columns, object)
    heavy = design if weights is None else design * exactly(weights)
    system = np.column_stack([heavy @ design.T, heavy @ exactly(y)])
    for pivot in range(len(system)):
        system[pivot] = system[pivot] / system[pivot, pivot]
        for row in range(len(system)):
            if row != pivot:
                system[row] = system[row] - system[row, pivot] * system[pivot]
    return [float(value) for value in system[:, -1]]
