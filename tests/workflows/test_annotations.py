"""An annotation tool's export goes through the commands as it is."""

import annotation_files as files
import numpy as np
import pytest
from PIL import Image

from raunet_jax import api

FORMATS = ["coco", "cvat", "labelme", "supervisely", "yolo"]


@pytest.mark.parametrize("with_pictures", [True, False])
@pytest.mark.parametrize("format", FORMATS)
def test_init_and_evaluate(raunet, tmp_path, format, with_pictures):
    root = files.write_export(tmp_path / "export", format)
    raunet("init", root)
    side = 5 if format in ("coco", "cvat") else 6  # The others fill the outline too.
    names = (tmp_path / "export.yaml").read_text()
    hook, iris = (1, 2) if names.index('"Hook"') < names.index('"Iris"') else (2, 1)
    for picture in sorted(root.rglob("*.png")):
        mask, left = np.zeros((files.HEIGHT, files.WIDTH), np.uint8), picture.parts[-3][-1]
        mask[2:, 2:][: side + 13, : side + 13] = iris
        mask[6:, 1 + 3 * int(left) :][:side, :side] = hook
        (path := tmp_path / "masks" / picture.relative_to(root)).parent.mkdir(0o777, True, True)
        Image.fromarray(mask).save(path)
        if not with_pictures:
            picture.unlink()
    scores = api.evaluate("masks", root, "scores", config="export.yaml")
    confusion = np.array(scores.confusion)
    assert len(scores.cases) == 6
    assert (confusion[hook, hook], confusion.trace()) == (6 * side**2, confusion.sum())


@pytest.mark.slow
def test_check_train_predict_and_evaluate(raunet, tmp_path):
    root = files.write_export(tmp_path / "export", "coco")
    raunet("init", root)
    small = ["model={name: unet, widths: [4]}", "train={steps: 2, batch_size: 2}", "budget=null"]
    small += ["preprocess.size=[24,32]", "augment={spatial_share: 0, intensity_share: 0}"]
    assert "Hook" in raunet("check", config="export.yaml", set=small)
    raunet("train", config="export.yaml", workdir="run", set=small)
    raunet("predict", model="run", input=root / "video2", output="masks")
    scores = api.evaluate("masks", root / "annotations/video2.json", "scores", model="run")
    assert np.sum(scores.confusion, axis=1).tolist() == [2 * (768 - 324), 2 * 25, 2 * (324 - 25)]
    for picture in root.rglob("*.png"):  # Flat pictures look like masks, and are still none.
        Image.new("RGB", (files.WIDTH, files.HEIGHT), "red").save(picture)
    raunet("predict", model="run", input=root, output="all")
    assert np.sum(api.evaluate("all", root, "again", model="run").confusion) == 6 * 768
