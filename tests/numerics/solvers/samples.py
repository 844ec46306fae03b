"""Synthetic problems, in the shapes that both Fitline and its oracles take."""

import numpy as np


def linear(rows, features, seed=0):
    """Correlated features off centre and on unequal scales, of which the first three matter."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, features)) + 0.5 * rng.normal(size=(rows, 1))) * rng.uniform(0.5, 3, features) + 2
    return x, 1 + x[:, :3] @ [1.5, -2, 0.7][:features] + rng.normal(size=rows)


def weights_for(y):
    return np.random.default_rng(1).uniform(0.2, 3, len(y))


def columns(x, y=None, **more):
    return {f"x{index}": column for index, column in enumerate(x.T)} | ({} if y is None else {"y": y}) | more


def levels(rows, count, seed=2):
    """A category's values, and its treatment coding."""
    codes = np.random.default_rng(seed).permutation(rows) % count
    return [f"g{code:03}" for code in codes], np.eye(count)[codes, 1:]


def with_constant(x):
    return np.column_stack([np.ones(len(x)), x])


def z_scores(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def vector(model, field="estimate"):
    values = [getattr(coefficient, field) for coefficient in model.report.coefficients]
    return np.array([complex(value) if isinstance(value, str) else value for value in values])


def of_sklearn(estimator):
    slopes = np.atleast_2d(estimator.coef_)
    return (
        np.column_stack([np.atleast_1d(estimator.intercept_), slopes]).ravel()
        if estimator.fit_intercept
        else slopes.ravel()
    )


def complex_channel(rows, noise=0.05):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(rows, 3)) + 1j * rng.normal(size=(rows, 3)) + (1 - 2j)
    return x, x @ [1 + 1j, -0.5j, 0.3] + (2 - 1j) + noise * (rng.normal(size=rows) + 1j * rng.normal(size=rows))
