"""A run's metrics, as JSON lines and as TensorBoard events."""

import codecs
import json
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from etils import epath
from pydantic import FiniteFloat, TypeAdapter, ValidationError

from raunet_jax.io.paths import is_remote
from raunet_jax.io.staging import local_output

METRICS = "metrics.jsonl"
EVENTS = "tensorboard"

_ROW = TypeAdapter(dict[str, FiniteFloat])


class MetricsLog:
    """What a run logged past the step that it resumes from is dropped."""

    def __init__(self, folder: epath.Path, start: int) -> None:
        # tensorboardX loads PyTorch where that is installed, which only training should wait for.
        from tensorboardX.event_file_writer import EventsWriter

        self._folder, self._scratch = folder, None
        rows = [row for row in _valid_rows(folder) if row["step"] <= start]
        validated = [row["step"] for row in rows if "validation/score" in row]
        self.last_validated = max(validated, default=None)
        with local_output(folder / METRICS) as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in rows))
        if (folder / EVENTS).exists():
            (folder / EVENTS).rmtree()
        if is_remote(folder):  # A bucket cannot append, so `upload` sends local copies.
            self._scratch = tempfile.TemporaryDirectory()
        self._local = Path(self._scratch.name if self._scratch else folder)
        if self._scratch:
            (folder / METRICS).copy(self._local / METRICS)
        (self._local / EVENTS).mkdir()
        self._events = EventsWriter(str(self._local / EVENTS / "events"))
        for row in rows:
            self._write_event(row)

    def write(self, step: int, values: Mapping[str, float]) -> None:
        """Adds a line. Values that are not finite are left out."""
        row = {
            "step": step,
            "time": time.time(),
            **{k: v for k, v in values.items() if math.isfinite(v)},
        }
        with (self._local / METRICS).open("a") as lines:
            lines.write(json.dumps(row) + "\n")
        self._write_event(row)
        self._events.flush()

    def upload(self) -> None:
        """Brings the copy in a bucket up to date."""
        if self._scratch:
            (self._folder / EVENTS).mkdir(exist_ok=True)
            for file in [self._local / METRICS, *(self._local / EVENTS).iterdir()]:
                epath.Path(file).copy(self._folder / file.relative_to(self._local), overwrite=True)

    def close(self) -> None:
        """Ends the log."""
        self._events.close()
        self.upload()
        if self._scratch:
            self._scratch.cleanup()

    def _write_event(self, row: Mapping[str, float]) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.proto.summary_pb2 import Summary

        values = [
            Summary.Value(tag=tag, simple_value=value)
            for tag, value in row.items()
            if tag not in ("step", "time")
        ]
        event = Event(wall_time=row["time"], step=row["step"], summary=Summary(value=values))
        self._events.write_event(event)


def read_metrics(folder: epath.Path) -> dict[str, dict[int, float]]:
    """Each metric of a run, by step."""
    curves: dict[str, dict[int, float]] = {}
    for row in _valid_rows(folder):
        for name in row.keys() - {"step"}:
            curves.setdefault(name, {})[row["step"]] = row[name]
    return curves


def _valid_rows(folder: epath.Path) -> Iterator[dict]:
    """A kill may have cut a line short, and no run is worth losing over a damaged log."""
    path = folder / METRICS
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            row = _ROW.validate_json(line.removeprefix(codecs.BOM_UTF8))
        except ValidationError:
            continue
        if "time" in row and 0 <= row.get("step", -1) < 2**53:
            yield {**row, "step": int(row["step"])}
