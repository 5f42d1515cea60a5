"""The shell scripts, with stand-ins for the programs that would install or launch anything."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()
UV = """
case "$1 $2" in
    "python find" | "python install") [ -z "${NO_PYTHON:-}" ] ;;
    "pip install") echo "$*" >> "$CALLS" ;;
    venv*)
        while [ "$1" != --python ]; do shift; done
        mkdir -p "$3/bin" && printf '#!/bin/sh\\necho "Python %s.0 $*"\\n' "$2" > "$3/bin/python"
        chmod +x "$3/bin/python" ;;
esac
"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name in (".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    program(tmp_path / "bin/uv", UV)
    return folder


def run(script, *words, **variables):
    """Runs it from the folder above the checkout."""
    top = script.parents[2]
    environment = {"PATH": f"{top / 'bin'}:{os.environ['PATH']}", "CALLS": top / "calls"}
    options = {"capture_output": True, "text": True, "cwd": top}
    return subprocess.run([script, *words], env=environment | variables, **options)


def test_the_environment_is_made_once_on_the_named_python(checkout, tmp_path):
    for _ in range(2):
        done = run(checkout / "scripts/demo", "instruments")
        assert done.stdout == f"Python {VERSION}.0 -m raunet_jax demo instruments\n"
    assert len((tmp_path / "calls").read_text().splitlines()) == 1


@pytest.mark.parametrize("ours", [True, False])
def test_another_pythons_environment_is_replaced_and_only_our_own_is_deleted(checkout, ours):
    program(checkout / ".venv/bin/python", "echo Python 3.11.2")
    (checkout / ".venv" / (".made-by-scripts" if ours else ".installed-test")).touch()
    (checkout / ".venv/something").touch()
    assert run(checkout / "scripts/demo").stdout.startswith(f"Python {VERSION}")
    assert not (checkout / ".venv/something").exists()
    assert len(list(checkout.rglob("something"))) == (0 if ours else 1)


def test_a_folder_that_the_user_names_is_left_alone(checkout, tmp_path):
    program(tmp_path / "mine/bin/python", "echo Python 3.15.1")
    (tmp_path / "mine/.installed-test").touch()
    done = run(checkout / "scripts/demo", RAUNET_VENV="mine")
    assert (done.returncode, done.stdout) == (1, "")
    assert "3.15.1" in (tmp_path / "mine/bin/python").read_text()


def test_a_python_that_cannot_be_had_is_one_line(checkout):
    done = run(checkout / "scripts/test", NO_PYTHON="1")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert f"uv python install {VERSION}" in line


def test_the_tpu_script_starts_the_readmes_python_and_keeps_arguments_whole(checkout, tmp_path):
    program(tmp_path / "bin/gcloud", 'for last; do :; done; exec bash -c "$last"')
    program(tmp_path / ".venvs/raunet/bin/python", 'printf "%s\\n" "$@"')
    assert "~/.venvs/raunet" in (ROOT / "README.md").read_text()
    setting = "data.root=a b; $(touch no)"
    done = run(checkout / "scripts/train_tpu", "pod", "zone", "--set", setting)
    assert done.stdout.splitlines() == ["-m", "raunet_jax.train", "--distributed", "--set", setting]


def test_the_slurm_script_starts_the_trainer(checkout, tmp_path):
    program(tmp_path / "bin/srun", 'shift; exec "$@"')
    program(tmp_path / "bin/python", f'exec {shlex.quote(sys.executable)} "$@"')
    (checkout / "scripts/train.slurm").chmod(0o755)
    assert "usage: raunet train" in run(checkout / "scripts/train.slurm", "--help").stdout
