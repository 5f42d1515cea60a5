"""Runs every code block of the README and the tutorials, on phantoms and at a small size."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from raunet_jax import api, io
from raunet_jax.config import Config
from raunet_jax.data.phantoms import phantom
from raunet_jax.geometry import Scan

ROOT = Path(__file__).parents[2]
SMALL = [
    *("model.widths=[4]", "model.depth=1", "patches.size=[8,8,8]", "predict.window=null"),
    *("augment={spatial_share: 0, intensity_share: 0}", "train={steps: 2, batch_size: 2}"),
]
DEMO = [*SMALL, "data.phantoms.count=21", "data.phantoms.shape=[16,16,16]", "loss.entropy=null"]

pytestmark = pytest.mark.xdist_group("docs")


def test_the_config_reference_is_up_to_date():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/reference.py"], text=True)
    assert (ROOT / "docs/config.md").read_text() == written


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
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
            small = {"train": SMALL, "compare": SMALL, "demo": DEMO}.get(words[1])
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


def test_the_readme_and_the_manual(follow, tmp_path):
    for i in range(6):
        scan, labels = phantom("renal", (16, 16, 16), i)
        images, masks = ("my_data/images", "my_data/labels") if i else ("new_scans", "new_labels")
        name = f"case{i}.nii.gz" if i else "patient.nii.gz"
        io.write_image(f"{images}/{name}", scan)
        io.write_image(f"{masks}/{name}", Scan(labels[..., None], scan.geometry))
    assert follow("README.md")["mask"].shape == (16, 16, 16)
    assert (tmp_path / "runs/demo_renal/overlay.png").exists()
    assert follow("docs/first_run.md")["result"].labels.shape == (16, 16, 16)
    for name in re.findall(r"`(\w+/[\w/.]+\.\w+)`", (ROOT / "docs/first_run.md").read_text()):
        assert (tmp_path / name).exists(), name

    (tmp_path / "my_data.yaml").unlink()
    for page in ("data", "training", "predicting", "scores", "comparing"):
        follow(f"docs/{page}.md")
    assert (tmp_path / "runs/entropy/differences.csv").exists()

    twins = pytest.importorskip("bench.twins")
    save_file = pytest.importorskip("safetensors.torch").save_file
    save_file(twins.RAUNet(11).state_dict(), "raunet.safetensors")
    names = follow("docs/library.md")
    assert 0 < names["loss"] < 10
    assert (tmp_path / "their_model/bundle.json").exists()
