import gc
import os
from pathlib import Path

import filelock
import fsspec
import pytest
from etils import epath
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem
from samples import save_config, write_frames, write_volumes

from raunet_jax.cli.main import main
from raunet_jax.ops.compiler import cache_compilations

# The tests' networks are small, so nearly all of their time would go to optimising machine code.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Else onnxruntime reports its use to Microsoft.
gc.set_threshold(200_000)  # Tracing makes many objects, and few of them are garbage.


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all workers of this run of the tests have in common."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _own_cache(shared):
    """Cases and compiled programs are cached for this run alone, by all its workers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda name: shared / "cache" / name)
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        patch.setattr("jax.clear_caches", lambda: None)  # `compare` frees memory with it.
        cache_compilations()
        yield


def trained(folder, write):
    """Whichever worker comes first trains the run."""
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "run/report.html").exists():
            config = write(folder / "data")
            path = save_config(folder / "config.yaml", config)
            assert main(["train", "--config", str(path), "--workdir", str(folder / "run")]) == 0
    return folder


@pytest.fixture(scope="session")
def volumes(shared):
    """A folder with `data`, its `config.yaml`, and a `run` trained on it. Tests only read it."""
    return trained(shared / "volumes", write_volumes)


@pytest.fixture(scope="session")
def frames(shared):
    """Like `volumes`."""
    return trained(shared / "frames", write_frames)


@pytest.fixture
def raunet(capsys, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, and returns all that it printed. Options are keywords."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0, **options):
        for key, value in options.items():
            words += (f"--{key}", *(value if isinstance(value, list) else [value]))
        code, printed = main(list(map(str, words))), "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return run


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that `RAUNET_DATA` names."""
    if "RAUNET_DATA" not in os.environ:
        pytest.skip("RAUNET_DATA is not set")
    return Path(os.environ["RAUNET_DATA"])


class _Bucket(MemoryFileSystem):
    cachable = False

    def __init__(self):
        super().__init__()
        self.store, self.pseudo_dirs = {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).replace("gs://", "/"))


@pytest.fixture
def bucket(monkeypatch):
    """A `gs://` folder that lives in memory."""
    memory, local = _Bucket(), fsspec.filesystem("file")
    monkeypatch.setattr(
        backend.fsspec_backend, "_get_filesystem", lambda name: local if name == "file" else memory
    )
    monkeypatch.setenv("EPATH_USE_TF", "false")
    return epath.Path("gs://in-memory/data")
