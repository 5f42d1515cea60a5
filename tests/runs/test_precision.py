"""Which precision a run records, and keeps."""

from types import SimpleNamespace

import pytest

from raunet_jax.config import load_config
from raunet_jax.runs import resuming


@pytest.fixture
def recorded(monkeypatch):
    def precision(machine, *settings, begun=None):
        monkeypatch.setattr(resuming, "fastest_precision", lambda: machine)
        if begun:
            begun = SimpleNamespace(config=load_config("demo_renal", [f"train.precision={begun}"]))
        return resuming.with_precision(load_config("demo_renal", settings), begun).train.precision

    return precision


def test_a_new_run_takes_bfloat16_where_it_is_fast(recorded):
    assert recorded("bfloat16") == "fastest"
    assert recorded("float32") is None
    assert recorded("bfloat16", "train.precision=float32") == "float32"
    assert recorded("bfloat16", "model={name: own}") is None


def test_a_run_keeps_what_it_began_with_on_another_machine(recorded):
    assert recorded("bfloat16", begun="null") is None
    assert recorded("float32", begun="fastest") == "fastest"
