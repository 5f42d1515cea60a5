import os
from pathlib import Path

import fsspec
import pytest
from etils import epath
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

# The tests' networks are small, so nearly all of their time would go to optimising machine code.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Cases and compiled programs are cached for this run alone, by all its workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda name: shared / "cache" / name)
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        yield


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
