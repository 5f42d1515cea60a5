import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

from raunet_jax import api

pytestmark = pytest.mark.slow

WITHOUT_US = """
import re, sys
sys.modules.update(dict.fromkeys(["raunet_jax", "flax", "safetensors"]))
exec(re.search("```python(.*?)```", open("README.md").read(), re.S)[1])
np.save("../logits.npy", network.call(np.load("../window.npy")))
"""


@pytest.mark.parametrize(("task", "scan"), [("volumes", "p5"), ("frames", "v1")])
def test_a_bundle_gives_the_runs_masks_without_it(raunet, task, scan, request, tmp_path):
    folder = request.getfixturevalue(task)
    shutil.copytree(folder / "run", "run")
    raunet("predict", model="run", input=folder / "data" / scan, output="before")
    raunet("export", model="run", output="bundle")
    assert "not an empty folder" in raunet("export", model="run", output="bundle", status=1)
    record = json.loads((tmp_path / "run/run.json").read_text())
    validated = json.loads((tmp_path / "run/validation/100/scores.json").read_text())["mean"]
    shutil.rmtree("run")
    raunet("predict", model="bundle", input=folder / "data" / scan, output="after")
    before, after = (
        {f.relative_to(top): f.read_bytes() for f in top.rglob("[!.]*.*")}
        for top in (tmp_path / "before", tmp_path / "after")
    )
    assert before == after != {}

    files = {file.name: file.read_bytes() for file in (tmp_path / "bundle").iterdir()}
    assert set(files) == {
        *("bundle.json", "weights.safetensors", "README.md", "network.stablehlo", "network.onnx")
    }
    text = (files["bundle.json"] + files["README.md"]).decode()
    assert f"{validated['dice']:.4f}" in text
    for name in [*record["checksums"], "ct.nii.gz", "seg.nii.gz"]:
        assert f'"{name}' not in text
        assert f"/{name}" not in text
    for path in (str(folder), "raunet_jax/models", "site-packages"):
        assert not any(path.encode() in content for content in files.values())

    (network,) = api.open_model("bundle").segmenter.networks
    window = np.random.default_rng(0).random(
        (1, *network.window, network.plan.channels), np.float32
    )
    np.save("window.npy", window)
    subprocess.run([sys.executable, "-c", WITHOUT_US], cwd="bundle", check=True)
    np.testing.assert_allclose(np.load("logits.npy"), jax.jit(network.forward)(window), atol=1e-4)

    (tmp_path / "bundle/weights.safetensors").write_bytes(files["weights.safetensors"][:-1] + b"x")
    assert "is damaged" in raunet("predict", model="bundle", input="before", output="o", status=1)
