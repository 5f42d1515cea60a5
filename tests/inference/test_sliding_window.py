import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raunet_jax.inference import blending
from raunet_jax.inference.sliding_window import sliding_windows


def sizes(most):
    return st.tuples(*[st.integers(1, most)] * 3)


@pytest.mark.parametrize("in_memory", [2**30, 0])
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(shape=sizes(20), size=sizes(9), overlap=st.floats(0, 0.6), rank=st.sampled_from([2, 3]))
def test_windows_reassemble(shape, size, overlap, rank, in_memory):
    def weighted(window):
        pixels = window.cut(image)
        assert pixels.shape == (*size[:rank], 2)
        for axis, along in enumerate(window.weights):
            pixels = pixels * along.reshape(-1, *[1] * (rank - axis))
        return window, pixels

    image = np.random.default_rng(0).random((*shape[:rank], 2), np.float32)
    windows = sliding_windows(shape[:rank], size[:rank], overlap)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blending, "_IN_MEMORY", in_memory)
        slabs = list(blending.blend(map(weighted, windows), shape[:rank]))
    np.testing.assert_allclose(np.concatenate(slabs), image, atol=1e-5)
