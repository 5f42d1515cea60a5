import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from raunet_jax import io
from raunet_jax.config import load_config, shipped_configs
from raunet_jax.core.geometry import Scan
from raunet_jax.data.phantoms import phantom
from raunet_jax.workflows.check import check_data

pytestmark = pytest.mark.slow

SMALL = ["model={name: resunet, widths: [4, 4], depth: 1}", "train={steps: 2, batch_size: 2}"]


@pytest.mark.parametrize(
    ("name", "image", "mask", "counts"),
    [
        ("cataract", "val/images/case5316_06.jpg", "case5316_06.png", "train: 5 cases"),
        ("hippocampus", "imagesTr/hippocampus_001.nii.gz", "hippocampus_001.nii.gz", "train: 168"),
    ],
)
def test_init_check_train_and_predict_on_a_real_folder(
    raunet, real_data, name, image, mask, counts
):
    raunet("init", real_data / name)
    assert "exists already" in raunet("init", real_data / name, status=1)
    assert counts in raunet("check", config=f"{name}.yaml")
    assert Image.open(f"{name}.check.png").width > 500
    coarse = "preprocess.size=[48,64]" if name == "cataract" else "preprocess.spacing=[3,3,3]"
    raunet("train", config=f"{name}.yaml", set=[*SMALL, coarse])
    raunet("predict", model=f"runs/{name}", input=real_data / name / image, output="out")
    assert io.read_values(f"out/{mask}").geometry.same_grid(
        io.read_image(real_data / name / image).geometry
    )


CADIS = [f"Video{n:02d}/{{}}/Video{n}_frame000090.png" for n in (1, 2, 5, 7, 12, 16, 22)]


@pytest.mark.parametrize(
    ("name", "paths", "parts", "values", "classes", "split"),
    [
        ("kits23", [f"case_{n:05d}/{{}}.nii.gz" for n in range(5)], "imaging segmentation",
         [0, 1, 2, 3], [0, 1, 2, 3], (4, 1, 0)),
        ("kipa22", [f"{{}}/{n}.nii.gz" for n in range(5)], "image label",
         [0, 1, 2, 4], [0, 1, 2, 4], (4, 1, 0)),
        ("cadis_task1", CADIS, "Images Labels", [0, 6, 7, 35], [0, 6, 7, 7], (1, 3, 3)),
        ("cadis_task2", CADIS, "Images Labels", [0, 32, 19, 25], [0, 7, 16, 255], (1, 3, 3)),
        ("raunet_cata7", ["train/{}/a.png", "train/{}/b.png", "test/{}/a.png"], "images labels",
         [0, 20, 40, 200], [0, 1, 2, 10], (2, 0, 1)),
    ],
)  # fmt: skip
def test_a_ready_config_reads_its_layout(tmp_path, name, paths, parts, values, classes, split):
    volume = paths[0].endswith(".nii.gz")
    kind, shape = ("renal", (16, 16, 16)) if volume else ("instruments", (16, 16))
    bands = np.indices(shape)[0] // 4
    for seed, path in enumerate(paths):
        scan, _ = phantom(kind, shape, seed)
        image, label = (tmp_path / path.format(part) for part in parts.split())
        io.write_image(image, scan)
        io.write_image(label, Scan(np.uint8(values)[bands][..., None], scan.geometry))
    dataset = check_data(load_config(name, [f"data.root={tmp_path}"]), test=True).dataset
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == split
    np.testing.assert_array_equal(
        dataset.train[0].read(dataset.classes)[1], np.array(classes)[bands]
    )


def test_the_wheel_holds_the_configs_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path)]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    script = "from raunet_jax.config import *; print(*shipped_configs().values(), sep='\\n')"
    listed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    expected = [str(tmp_path / f"raunet_jax/configs/{name}.yaml") for name in shipped_configs()]
    assert listed.splitlines() == expected
    assert (tmp_path / "raunet_jax/py.typed").exists()
    assert (tmp_path / "raunet_jax/configs/studies/residual.yaml").exists()
    assert any((tmp_path / "raunet_jax/evaluation/report/templates").iterdir())
