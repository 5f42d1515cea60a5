import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_config_reference_is_up_to_date():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/reference.py"], text=True)
    assert (ROOT / "docs/config.md").read_text() == written


def test_the_library_example_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/methods.md").read_text(), re.S)
    names = {}
    exec(code, names)
    assert 0 < names["loss"] < 10
