import os
import subprocess
import sys
from pathlib import Path

import pytest

OURS = "glibc.malloc.hugetlb=1"
IN_PYTHON = "from raunet_jax.__main__ import main; raise SystemExit(main())"


@pytest.mark.skipif(sys.platform != "linux", reason="glibc's settings")
@pytest.mark.parametrize(
    ("launcher", "tunables", "restarted_with"),
    [
        (["-m", "raunet_jax.train"], "", [OURS]),
        (["-u", "-m", "raunet_jax", "train"], "a.b=1", [f"a.b=1:{OURS}"]),
        ([Path(sys.executable).with_name("raunet"), "train"], "", [OURS]),
        (["-m", "raunet_jax.train"], "glibc.malloc.hugetlb=0", []),
        (["-c", IN_PYTHON, "train"], "", []),
    ],
)
def test_only_our_own_commands_restart_with_huge_pages(
    tmp_path, launcher, tunables, restarted_with
):
    report = "import os; print(os.environ['GLIBC_TUNABLES'], flush=True)"
    (tmp_path / "sitecustomize.py").write_text(report)
    done = subprocess.run(
        [sys.executable, *launcher, "--config", "no such.yaml"],
        env={**os.environ, "PYTHONPATH": str(tmp_path), "GLIBC_TUNABLES": tunables},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == [tunables, *restarted_with]
    assert done.returncode == 1
    assert done.stderr.count("no such.yaml") == 1
