from types import SimpleNamespace

import numpy as np
import pytest

from service.numerics.methods import order_statistics
from service.numerics.methods.cached_blocks import CachedBlocks

RNG = np.random.default_rng(0)
SIZES = {
    "odd": np.abs(RNG.standard_cauchy(1001)),
    "even": RNG.random(1000),
    "ties": RNG.integers(0, 3, 1000) * 0.1,
    "two far masses": np.repeat([0.0, 1e300], 500),
    "neighbouring floats": 1 + RNG.integers(0, 5, 1000) * 2.0**-52,
}


@pytest.mark.parametrize("guess", [None, (0.49, 0.52), (0.0, 0.0), (5.0, 6.0)])
@pytest.mark.parametrize("case", SIZES)
def test_the_median_is_exact_whatever_the_guess(case, guess, monkeypatch):
    monkeypatch.setattr(order_statistics, "MOST_KEPT", 50)
    sizes = SIZES[case]
    data = CachedBlocks([SimpleNamespace(y=part) for part in np.array_split(sizes, 7)])
    assert order_statistics.median(data, lambda block: block.y, len(sizes), guess) == np.median(sizes)
