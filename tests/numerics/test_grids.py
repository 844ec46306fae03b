"""Tables of effects, against hat functions that are written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.numerics.design import Design
from service.numerics.grids import NOWHERE, Grid, Places, positions
from service.numerics.smoothing.columns import Columns
from service.numerics.smoothing.priors import Prior


@pytest.mark.parametrize("knots", [np.linspace(-1, 1, 9), np.append(0, np.geomspace(1e-9, 1, 30)), np.array([0.0, 3])])
def test_many_rows_stand_where_few_do(knots):
    rng = np.random.default_rng(0)
    x = np.concatenate([knots, np.nextafter(knots, -9), [np.nan, 1e300, -1e300], rng.normal(size=9_000) ** 5])
    expected = np.nan_to_num(np.interp(x, knots, np.arange(len(knots))), nan=7)
    assert_allclose(positions(knots, x, 7), expected, rtol=0, atol=1e-14)


def test_products_and_cross_products_are_those_of_the_written_matrix():
    rng = np.random.default_rng(0)
    # Thirds lie on the bins' centres, so that binning is exact.
    a = Places(42, np.append(rng.integers(0, 124, 197) / 3, [41, NOWHERE, 0]), True)
    b = Places(4, np.append(rng.integers(0, 4, 197), [3, 1, NOWHERE]).astype(float), True)
    c = Places(45, rng.integers(-1, 45, 200).astype(float), False)
    hats = {id(p): (1 - abs(p.positions - np.arange(p.size)[:, None])).clip(0) for p in (a, b, c)}
    effects = [(a,), (b,), (c,), (a, b), (c, b)]
    parts = [
        hats[id(e[0])] if len(e) == 1 else (hats[id(e[0])][:, None] * hats[id(e[1])]).reshape(-1, 200) for e in effects
    ]
    dense = np.array([np.ones(200), rng.normal(size=200)])
    written, firsts = np.vstack([dense, *parts]), np.cumsum([2, *map(len, parts[:-1])]).tolist()
    design = Design(len(written), dense, np.arange(2), (), tuple(map(Grid, firsts, effects)))
    weights, tables = rng.uniform(size=200), rng.normal(size=(40, len(written)))
    assert_allclose(design.matrix(), written, atol=1e-14)
    assert_allclose(design.adjoint_times(weights), written @ weights, atol=1e-12)
    for some in (tables[0], tables[:2], tables):
        assert_allclose(design.times(some), some @ written, atol=1e-12)
    priors = tuple(Prior(None, np.ones((1, len(part)))) for part in parts)
    for binned in (False, True):
        gram = Columns(len(written), np.arange(2), tuple(firsts), priors).gram(design, weights, binned)
        assert_allclose(gram, written * weights @ written.T, atol=1e-12)
