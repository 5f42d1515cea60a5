import contextlib

from etils import epath

from raunet_jax.training.metrics_log import MetricsLog, read_metrics

DAMAGE = [
    *(b"\xff\xfe\0\0", b"[1]", b"7", b"{}", b'{"step": 2}', b'{"step": "x", "time": 1}'),
    *(b'{"step": 2, "time": 1, "loss": null}', b'{"step": 1e99, "time": 1}', b"[" * 99_999),
    b'{"step": 3, "ti',
]


def test_damaged_lines_are_dropped_and_the_rest_is_kept(tmp_path):
    good = b'{"step": %d, "time": 5.0, "loss": 0.5}'
    (tmp_path / "metrics.jsonl").write_bytes(b"\n".join([good % 1, *DAMAGE, good % 4]))
    folder = epath.Path(tmp_path)
    assert read_metrics(folder)["loss"] == {1: 0.5, 4: 0.5}
    with contextlib.closing(MetricsLog(folder, 4)) as log:
        log.write(5, {"loss": 0.25})
    assert read_metrics(folder)["loss"] == {1: 0.5, 4: 0.5, 5: 0.25}
