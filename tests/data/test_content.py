import itertools
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from raunet_jax import io
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.content import case_checksum, image_hash, labels_hash
from raunet_jax.data.dataset import find_dataset


def hash_of(array):
    return image_hash(Scan(array[..., None], Geometry(array.shape, np.eye(4))))


@pytest.mark.parametrize("shape", [(5, 6, 7), (6, 6, 4), (5, 5, 5)])
def test_a_volume_has_one_hash_in_any_axis_order_and_type(shape):
    array = np.random.default_rng(0).integers(-1000, 1000, shape).astype(np.int16)
    flips = [axes for n in range(4) for axes in itertools.combinations(range(3), n)]
    turned = [
        np.flip(array.transpose(p), f) for p in itertools.permutations(range(3)) for f in flips
    ]
    assert {hash_of(each) for each in [*turned, array.astype(np.float32)]} == {hash_of(array)}
    changed = array.copy()
    changed[1, 2, 3] += 1
    assert hash_of(changed) != hash_of(array)


def test_the_format_does_not_count(tmp_path):
    array = np.random.default_rng(0).integers(0, 255, (5, 6, 3)).astype(np.uint8)
    nibabel.save(nibabel.Nifti1Image(array, np.diag([1, 2, 3, 1])), tmp_path / "a.nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray(array.astype(np.float64)), tmp_path / "b.mha")
    Image.fromarray(array).save(tmp_path / "c.png")
    Image.fromarray(array).save(tmp_path / "d.bmp")
    a, b, c, d = (image_hash(io.read_image(path)) for path in sorted(tmp_path.iterdir()))
    assert a == b != c == d


def test_the_hash_that_bundles_store_stays_the_same():
    assert hash_of(np.arange(24).reshape(2, 3, 4)) == "6ac07722910ebc7be4a358533b1e5bc7"


def test_labels_of_one_class_have_no_hash():
    labels, grid = np.zeros((4, 5), np.uint8), Geometry((4, 5))
    assert labels_hash(labels, grid) is None
    assert labels_hash(np.eye(4, 5, dtype=np.uint8), grid) is not None


@pytest.mark.parametrize("kind", ["frames", "volumes"])
def test_the_checksum_is_the_one_that_the_first_release_stored(kind):
    folder = Path(__file__).parents[1] / "runs/frozen/format1" / kind
    stored = json.loads((folder / "finished/run.json").read_text())["checksums"]
    settings = json.loads((folder / "finished/run.json").read_text())["config"]["data"]
    dataset = find_dataset(DataSettings.model_validate(settings | {"root": str(folder / "data")}))
    cases = dataset.train + dataset.validation
    assert {case.name: case_checksum(*case.read(dataset.classes)) for case in cases} == stored
