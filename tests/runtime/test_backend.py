import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest

from raunet_jax.core.errors import InputError
from raunet_jax.ops import compiler
from raunet_jax.runtime import hosts
from raunet_jax.runtime.slurm import gpus_of_task

START = "from raunet_jax.runtime.backend import start_devices; print(start_devices())"


@pytest.mark.parametrize("platforms", [None, "cpu"])
def test_a_plugin_that_cannot_start_is_refused_unless_the_cpu_is_asked_for(tmp_path, platforms):
    if jax.default_backend() != "cpu":
        pytest.skip("the real plugin starts")
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/some_gpu.py").write_text("def initialize(): raise OSError('driver')")
    settings = {"PYTHONPATH": str(tmp_path), "JAX_PLATFORMS": platforms or ""}
    done = subprocess.run(
        [sys.executable, "-c", START], env=os.environ | settings, capture_output=True, text=True
    )
    if platforms:
        assert (done.returncode, done.stdout) == (0, "CPU\n")
    else:
        assert done.returncode
        assert "installed with some_gpu" in done.stderr.splitlines()[-1]
        assert "JAX_PLATFORMS=cpu" in done.stderr.splitlines()[-1]


def job(tasks, place, node=0, **more):
    given = {"STEP_TASKS_PER_NODE": tasks, "LOCALID": place, "NODEID": node, "GPUS_ON_NODE": 4}
    return {f"SLURM_{key}": str(value) for key, value in given.items()} | more


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (job("1(x2)", 0), [0, 1, 2, 3]),
        (job("4(x2)", 3, CUDA_VISIBLE_DEVICES="4,5,6,7"), [3]),
        (job("4(x2),2", 1, node=2), [2, 3]),
        (job("4", 3, CUDA_VISIBLE_DEVICES="3"), [0]),
        (job("2", 1, CUDA_VISIBLE_DEVICES="0,1", SLURM_GPUS_PER_TASK="2"), [0, 1]),
        (job("2", 1, SLURM_GPUS_ON_NODE="0"), None),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, None),
    ],
)
def test_slurms_tasks_use_all_gpus_of_their_node(environment, gpus, monkeypatch):
    asked = {}
    monkeypatch.setattr(hosts, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **given: asked.update(given))
    hosts.join_hosts(None, None, None)
    assert asked["local_device_ids"] == gpus


def test_tasks_that_cannot_share_the_gpus_are_refused():
    with pytest.raises(InputError, match=r"3 Slurm tasks .* 4 GPUs"):
        gpus_of_task(job("3", 0))


@pytest.mark.parametrize(("backend", "cached"), [("gpu", False), ("tpu", True)])
def test_gpu_hosts_compile_together_and_so_without_a_cache(backend, cached, monkeypatch):
    changes = {"jax_enable_compilation_cache": True}
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(jax.config, "update", changes.__setitem__)
    compiler.cache_compilations()
    assert changes["jax_enable_compilation_cache"] == cached
