import subprocess
import sys

import flax.linen as nn
import jax.numpy as jnp
import nibabel
import numpy as np
import pytest
from PIL import Image
from samples import read_metrics

from raunet_jax import api, losses

pytestmark = pytest.mark.slow

SHORT = ["train.steps=20", "train.log_every=10", "augment={spatial_share: 0, intensity_share: 0}"]


def test_a_path_and_an_array_give_the_mask_that_predict_writes(volumes, frames, tmp_path):
    model, path = api.open_model(volumes / "run"), volumes / "data/p5/ct.nii.gz"
    assert model.segment_files(path, tmp_path) == 1
    written, scan = np.asarray(nibabel.load(tmp_path / "ct.nii.gz").dataobj), nibabel.load(path)
    np.testing.assert_array_equal(model.segment(path).mask, written)
    np.testing.assert_array_equal(model.segment(scan.get_fdata(), affine=scan.affine).mask, written)
    with pytest.raises(api.InputError, match="give affine="):
        model.segment(scan.get_fdata())

    model, path = api.open_model(frames / "run"), frames / "data/v1/images/0.png"
    pixels = np.array(Image.open(path))
    np.testing.assert_array_equal(model.segment(pixels).labels, model.segment(path).labels)
    for wrong, message in [(pixels / 255, "must be uint8"), (pixels.T, "3 channel")]:
        with pytest.raises(api.InputError, match=message):
            model.segment(wrong)


class Pixelwise(nn.Module):
    widths: list
    num_classes: int = 0
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x, train=False):
        for width in self.widths:
            x = nn.BatchNorm(not train, momentum=0.5, axis_name=self.axis_name)(nn.Dense(width)(x))
            x = nn.Dropout(0.1, deterministic=not train)(nn.relu(x))
        return nn.Dense(self.num_classes)(x)


def test_an_own_network_and_loss_train_predict_and_export(raunet, frames, tmp_path):
    def loss(logits, labels, **options):
        return 100 + losses.focal(logits, labels, **options) + 0 * jnp.mean(logits)

    options = {"network": Pixelwise([8]), "loss": loss, "overrides": SHORT}
    scores = api.train(frames / "config.yaml", "run", **options)
    first, last = (row["loss"] for row in read_metrics(tmp_path / "run"))
    assert 100 < last < first < 101
    assert len(scores.cases) == 3

    image = frames / "data/v1/images/0.png"
    assert "never names code" in raunet("predict", model="run", input=image, output="o", status=1)
    assert "never names code" in raunet("train", workdir="run", status=1)
    api.export("run", "bundle", network=Pixelwise([8]))
    run, bundle = (api.open_model(each, network=Pixelwise([8])) for each in ("run", "bundle"))
    np.testing.assert_array_equal(
        *(model.segment(image, probabilities=True).probabilities for model in (run, bundle))
    )
    with pytest.raises(api.InputError, match="another network"):
        api.open_model("run", network=Pixelwise([9]))
    with pytest.raises(api.InputError, match="another network"):
        api.train(frames / "config.yaml", "run", **options | {"network": Pixelwise([8, 8])})


def test_importing_it_loads_no_pytorch_and_starts_no_backend():
    script = "import sys, jax, raunet_jax.api; jax.config.update('jax_num_cpu_devices', 2); "
    script += "assert 'torch' not in sys.modules"  # The update fails once a backend has started.
    subprocess.run([sys.executable, "-c", script], check=True)
