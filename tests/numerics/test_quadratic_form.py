import numpy as np
import pytest

from service.numerics.design import Design
from service.numerics.quadratic_form import QuadraticForm


@pytest.mark.parametrize("rows", [1, 30, 900])
@pytest.mark.parametrize("own_spread", [1, 1e-6])
def test_leverages_of_large_categories_are_those_of_the_hat_matrix(rows, own_spread):
    """With little spread of its own, the number is nearly a function of the first category."""
    rng, width = np.random.default_rng(4), 2 + 39 + 19
    first, second = np.arange(900) % 40, rng.integers(0, 20, 900)
    dense = np.array([np.ones(900), rng.normal(size=40)[first] + own_spread * rng.normal(size=900)])
    indicators = np.where(first, first + 1, width), np.where(second, second + 40, width)
    design = Design(width, dense, np.arange(2), indicators)
    q, r = np.linalg.qr(design.matrix().T)
    found = QuadraticForm(np.linalg.inv(r))(design.take(np.arange(rows)))
    np.testing.assert_allclose(found, (q[:rows] ** 2).sum(axis=1), rtol=1e-8)
