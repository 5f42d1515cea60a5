import json
import os

import numpy as np
import pytest

from raunet_jax.core.errors import InputError
from raunet_jax.runtime.checkpoints import Checkpoints


def tree(step):
    return {"params": {"kernel": np.random.default_rng(step).random((40, 50))}, "n": np.int32(step)}


def test_the_newest_are_kept_and_read_back(tmp_path):
    checkpoints = Checkpoints(tmp_path, keep=2)
    assert checkpoints.newest() is None
    for step in (5, 10, 100):
        checkpoints.save(step, tree(step), score=step / 100)
    assert checkpoints.steps() == [10, 100]
    step, saved, notes = checkpoints.newest()
    assert (step, notes) == (100, {"score": 1})
    np.testing.assert_equal(saved, tree(100))


@pytest.mark.parametrize("damage", ["flip", "truncate", "checksum"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, capsys, damage):
    checkpoints = Checkpoints(tmp_path, keep=2)
    for step in (1, 2):
        checkpoints.save(step, tree(step))
    for step, expected in [(2, 1), (1, None)]:
        files = [path for path in (tmp_path / str(step)).rglob("*") if path.is_file()]
        largest = max(files, key=lambda path: path.stat().st_size)
        data = bytearray(largest.read_bytes())
        data[len(data) // 2] ^= 1
        if damage == "checksum":
            (tmp_path / f"{step}/record.json").write_text(json.dumps({"checksum": 0}))
        else:
            largest.write_bytes(data[:100] if damage == "truncate" else data)
        if expected:
            np.testing.assert_equal(checkpoints.newest().arrays, tree(expected))
            assert "damaged checkpoint" in capsys.readouterr().err
        else:
            with pytest.raises(InputError, match="Every checkpoint"):
                checkpoints.newest()


def test_a_folder_whose_name_is_not_utf8(tmp_path):
    checkpoints = Checkpoints(tmp_path / os.fsdecode(b"M\xfcller"))
    checkpoints.save(1, {"w": np.float32([1, 2])})
    np.testing.assert_equal(checkpoints.newest().arrays, {"w": np.float32([1, 2])})
