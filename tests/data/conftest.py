import numpy as np
import pytest
from PIL import Image

from raunet_jax import io
from raunet_jax.core.geometry import Geometry, Scan


@pytest.fixture
def touch(tmp_path):
    """Makes files that are found by their names and never read. A name with `/.` is DICOM."""

    def make(*names):
        for name in names:
            path = tmp_path / (f"{name[:-2]}/IM0" if name.endswith("/.") else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(bytes(128) + b"DICM" if name.endswith("/.") else b"")
        return tmp_path

    return make


@pytest.fixture
def draw(tmp_path):
    """Makes a small frame or volume in which each of `values` fills a band."""

    def make(name, values=(0, 1), shape=None, affine=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        volume = ".nii" in name
        shape = shape or ((12, 6, 4) if volume else (12, 8))
        values = np.array(values, np.uint8).reshape(len(values), -1)
        rows = values[np.arange(shape[0]) * len(values) // shape[0]]
        array = np.broadcast_to(
            np.expand_dims(rows, tuple(range(1, len(shape)))), (*shape, values.shape[1])
        )
        if volume:
            geometry = Geometry(shape, np.eye(4) if affine is None else affine)
            io.write_image(path, Scan(np.array(array), geometry))
        else:
            Image.fromarray(np.array(array).squeeze()).save(path)
        return path

    return make
