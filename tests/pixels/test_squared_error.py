"""The sum behind the PSNR of the fast profile."""

import numpy as np
import pytest

from framefeed.pixels._kernel import squared_error


@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (7, 37), (3, 70_000)], ids=str)
def test_it_is_numpys_sum_whatever_the_rows_strides(shape):
    rng = np.random.default_rng(0)
    padded = rng.integers(256, size=(shape[0], shape[1] + 9), dtype=np.uint8)
    first, second = padded[::-1, 9:], rng.integers(256, size=shape, dtype=np.uint8)

    assert squared_error(first, second) == np.square(first.astype(int) - second).sum()
    black, white = (np.full(shape, value, np.uint8) for value in (0, 255))
    assert squared_error(black, white) == 255**2 * black.size


def test_planes_that_differ_in_kind_are_refused():
    plane = np.zeros((4, 8), np.uint8)
    for other in (plane[:3], plane.ravel(), plane.astype(np.uint16), np.tile(plane, 2)[:, ::2]):
        with pytest.raises(ValueError, match="not alike"):
            squared_error(plane, other)
