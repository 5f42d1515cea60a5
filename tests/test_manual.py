"""Runs every code block of the README and the manual, on phantoms and at a small size."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dicom_files import square, write_contours, write_scan
from ruamel.yaml import YAML
from samples import write_frames

from manual.api_page import PUBLIC
from raunet_jax import api, io
from raunet_jax.config import Config
from raunet_jax.core.geometry import Scan
from raunet_jax.data.phantoms import phantom
from reference import PAGES

ROOT = Path(__file__).parents[1]
SMALL = [
    *("model.widths=[4]", "model.depth=1", "patches.size=[8,8,8]", "predict.window=null"),
    *("augment={spatial_share: 0, intensity_share: 0}", "train={steps: 2, batch_size: 2}"),
]
DEMO = [*SMALL, "data.phantoms.count=21", "data.phantoms.shape=[16,16,16]", "loss.entropy=null"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_made_from_the_code_is_up_to_date(page):
    assert page.read_text() == PAGES[page]()


@pytest.mark.parametrize("module", ["api", "models", "metrics"])
def test_the_api_reference_has_every_exported_class_and_function(module):
    module = importlib.import_module(f"raunet_jax.{module}")
    exported = {name for name in module.__all__ if callable(getattr(module, name))}
    assert exported == set(PUBLIC[module.__name__.removeprefix("raunet_jax.")].split())


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.fixture
def follow(raunet, tmp_path, monkeypatch):
    """Runs a page's blocks in order, and returns the names that its Python defined."""
    real_train = api.train

    def train(config, workdir, overrides=(), **options):
        return real_train(config, workdir, overrides=[*overrides, *SMALL], **options)

    monkeypatch.setattr(api, "train", train)

    def command(words):
        if words[0] == "raunet":
            small = {"train": SMALL, "crossval": SMALL, "compare": SMALL, "demo": DEMO}.get(
                words[1]
            )
            raunet(*words[1:], *(["--set", *small] if small else []))
        elif words[:2] == ["uv", "venv"]:
            assert words[2:4] == ["--python", (ROOT / ".python-version").read_text().strip()]
        elif words[:3] == ["uv", "pip", "install"]:
            alone = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache"]
            alone += ["--python", sys.executable, "--target", tmp_path / "site"]
            subprocess.run([sys.executable, "-m", *words, *alone], cwd=ROOT, check=True)
            assert (tmp_path / "site/bin/raunet").exists()
        elif words[0] in ("python3", "source"):
            pass  # These would change the environment that the tests run in.
        else:  # A script, in an environment whose packages are this one's.
            (tools := tmp_path / "venv/bin").mkdir(parents=True, exist_ok=True)
            for name, target in {"uv": "true", "python": shlex.quote(sys.executable)}.items():
                (tools / name).write_text(f'#!/bin/sh\nexec {target} "$@"\n')
                (tools / name).chmod(0o755)
            brief = {"scripts/demo": ["--set", *DEMO], "scripts/test": ["--version"]}[words[0]]
            environment = {**os.environ, "RAUNET_VENV": str(tools.parent)}
            environment["PATH"] = f"{tools}:{os.environ['PATH']}"
            subprocess.run([ROOT / words[0], *brief], env=environment, check=True)

    def run(page):
        names = {"__name__": __name__}
        for language, code in re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.S):
            if language == "python":
                exec(code, names)
            elif language == "sh":
                for line in code.splitlines():
                    command(shlex.split(line, comments=True))
            elif file := re.match(r"# (\S+\.yaml)", code):
                Path(file[1]).write_text(code)
            else:
                Config.model_validate({"model": {"name": "unet"}, **YAML(typ="safe").load(code)})
        return names

    return run


@pytest.mark.slow
def test_the_readme_and_the_manual(follow, tmp_path):
    for i in range(6):
        scan, labels = phantom("renal", (16, 16, 16), i)
        images, masks = ("my_data/images", "my_data/labels") if i else ("new_scans", "new_labels")
        name = f"case{i}.nii.gz" if i else "patient.nii.gz"
        io.write_image(f"{images}/{name}", scan)
        io.write_image(f"{masks}/{name}", Scan(labels[..., None], scan.geometry))
    assert follow("README.md")["mask"].shape == (16, 16, 16)
    assert (tmp_path / "runs/demo_renal/overlay.png").exists()
    assert follow("docs/tutorial.md")["result"].labels.shape == (16, 16, 16)
    for name in re.findall(r"`(\w+/[\w/.]+\.\w+)`", (ROOT / "docs/tutorial.md").read_text()):
        assert (tmp_path / name).exists(), name

    (tmp_path / "my_data.yaml").unlink()
    for page in ("data", "plan", "train", "predict", "onnx", "evaluate", "crossval", "compare"):
        follow(f"docs/how-to/{page}.md")
    assert (tmp_path / "runs/entropy/differences.csv").exists()

    twins = pytest.importorskip("bench.twins")
    save_file = pytest.importorskip("safetensors.torch").save_file
    save_file(twins.RAUNet(11).state_dict(), "raunet.safetensors")
    names = follow("docs/how-to/python.md")
    assert 0 < names["loss"] < 10
    assert (tmp_path / "their_model/bundle.json").exists()


@pytest.mark.slow
def test_the_pages_on_exports(follow, tmp_path):
    for patient in range(5):
        scan, _ = phantom("renal", (16, 16, 16), patient)
        folder = tmp_path / f"export/{patient}"
        series = write_scan(folder / "CT", scan.array[..., 0] + 1024, PatientID=f"P{patient}")
        rings = [(height, square(2, 8 + patient)) for height in range(4, 9)]
        write_contours(folder / "RS.dcm", series, {"Kidney_L": rings})
    follow("docs/how-to/hospital.md")
    assert len(list(tmp_path.glob("results/*/CT.seg.dcm"))) == 5
    assert (tmp_path / "scores/report.html").exists()
    follow("docs/how-to/annotations.md")


EXTENDED = """
import pathlib, numpy as np, raunet_jax
from PIL import Image
from raunet_jax import api
from raunet_jax.cli.main import main

assert pathlib.Path(raunet_jax.__file__).is_relative_to(pathlib.Path.cwd())
assert main(["init", "data"]) == 0
assert "{name}.grid" in pathlib.Path("data.yaml").read_text()
small = ["model.encoder=patches", "train={steps: 2, batch_size: 2}", "preprocess.size=[16,16]"]
small += ["data.split={validation: [v1]}", "augment={spatial_share: 0, intensity_share: 0}"]
validated = api.train("data.yaml", "run", overrides=small)
assert main("predict --model run --input data/v1 --output masks --numpy".split()) == 0
assert np.array_equal(np.load("masks/images/0.npy"), Image.open("masks/images/0.png"))
scores = api.evaluate("masks", "data/v1", "scores", model="run")
assert (len(scores.cases), scores.confusion) == (3, validated.confusion)
"""


@pytest.mark.slow
def test_each_addition_on_the_contributors_page_is_one_file_and_one_line(tmp_path):
    for folder in ("raunet_jax", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.S)
    assert len(blocks) == 3
    for block in blocks:
        path, name, line = re.fullmatch(r"# (\S+)\n.*# In (\w+):\n# (.*)\n", block, re.S).groups()
        (tmp_path / path).write_text(block)
        index = (tmp_path / path).with_name("__init__.py")
        (opening,) = re.findall(rf"^{name} = .*\n", index.read_text(), re.M)
        index.write_text(index.read_text().replace(opening, f"{opening}    {line}\n"))
    write_frames(tmp_path / "data")
    for mask in list(tmp_path.glob("data/*/masks/*.png")):
        np.savetxt(mask.with_suffix(".grid"), io.read_values(mask).codes, "%d")
        mask.unlink()
    subprocess.run([sys.executable, "-c", EXTENDED], cwd=tmp_path, check=True)
