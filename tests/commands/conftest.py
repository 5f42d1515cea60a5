import pytest
from samples import save_config, write_frames, write_volumes

from raunet_jax.__main__ import main


def trained(folder, write):
    config = save_config(folder / "config.yaml", write(folder / "data"))
    assert main(["train", "--config", str(config), "--workdir", str(folder / "run")]) == 0
    return folder


@pytest.fixture(scope="session")
def volumes(tmp_path_factory):
    """A folder with `data`, its `config.yaml`, and a `run` trained on it."""
    return trained(tmp_path_factory.mktemp("volumes"), write_volumes)


@pytest.fixture(scope="session")
def frames(tmp_path_factory):
    """Like `volumes`."""
    return trained(tmp_path_factory.mktemp("frames"), write_frames)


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
