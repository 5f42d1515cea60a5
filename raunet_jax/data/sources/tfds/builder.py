"""Turning cases into a TensorFlow Datasets data set of ArrayRecord shards."""

import re
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import Scan
from raunet_jax.data.case import Case, Dataset
from raunet_jax.data.sources.tfds.metadata import AFFINE, INFO_FILE, METADATA_FILE, Metadata
from raunet_jax.io.paths import is_remote, user_path
from raunet_jax.io.staging import utf8_alias

_VERSION = "1.0.0"
_CASES_PER_SHARD = {2: 512, 3: 8}


def build_tfds(dataset: Dataset, name: str, output: epath.PathLike) -> None:
    """Writes `dataset` to `<output>/<name>/1.0.0`, one case at a time.

    A config reads it with `root: <output>` and `tfds: {name: <name>}`, and needs nothing else.
    The features are `image` (uint8 frames or float32 volumes, channels last), `mask` (class
    numbers; 255 is ignored), `name`, `group` and, for volumes, `affine`.

    Args:
      name: may end in a version of its own, as in `kidneys:1.1.0`.
      output: a folder or a bucket. The data set appears there whole or not at all.
    """
    parts = re.fullmatch(r"([a-z][a-z0-9_]*)(?::(\d+\.\d+\.\d+))?", name)
    if parts is None:
        raise InputError(
            f"{name!r} is not a TFDS name. Use lower-case letters, digits and underscores, and a "
            "version if you wish, as in my_data or my_data:1.1.0."
        )
    raise_problems(dataset.problems)
    name, version = parts[1], parts[2] or _VERSION
    target = user_path(output) / name / version
    if (target / INFO_FILE).exists():
        raise InputError(f"{target} exists already. Remove it, or give another name or version.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        beside = None if is_remote(target) else target.parent
        with tempfile.TemporaryDirectory(prefix=".", dir=beside) as scratch:
            draft = utf8_alias(scratch) / version
            draft.mkdir()
            _write(dataset, name, version, draft)
            _publish(draft, target)
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror or error}.") from error


def _write(dataset: Dataset, name: str, version: str, folder: epath.Path) -> None:
    import tensorflow_datasets as tfds

    splits = {split: cases for split, cases in dataset.splits.items() if cases}
    rank = len(dataset.train[0].read(dataset.classes)[0].geometry.shape)
    identity = tfds.core.DatasetIdentity(name, tfds.core.Version(version), str(folder), __name__)
    info = tfds.core.DatasetInfo(builder=identity, features=_features(rank))
    writer = tfds.core.SequentialWriter(info, _CASES_PER_SHARD[rank], file_format="array_record")
    writer.initialize_splits(list(splits))
    problems = _add_cases(writer, splits, dataset.classes, rank)
    writer.close_all()
    raise_problems(problems)
    metadata = Metadata(
        classes=dataset.classes,
        modalities=dataset.modalities,
        cases={split: [(c.name, c.group) for c in cases] for split, cases in splits.items()},
        groups_are_known=not dataset.are_loose_frames,
        build=uuid.uuid4().hex,
    )
    (folder / METADATA_FILE).write_text(metadata.model_dump_json())


def _features(rank: int) -> Any:
    from tensorflow_datasets import features

    dtype = np.uint8 if rank == 2 else np.float32
    columns = {
        "image": features.Tensor(shape=(None,) * (rank + 1), dtype=dtype, encoding="zlib"),
        "mask": features.Tensor(shape=(None,) * rank, dtype=np.uint8, encoding="zlib"),
        "name": features.Text(),
        "group": features.Text(),
    }
    if rank == 3:
        # As bytes, since records otherwise round floats to 32 bits.
        columns[AFFINE] = features.Tensor(shape=(4, 4), dtype=np.float64, encoding="bytes")
    return features.FeaturesDict(columns)


def _add_cases(
    writer: Any, splits: Mapping[str, Sequence[Case]], classes: ClassTable, rank: int
) -> list[str]:
    """Writes the cases, and returns the faults of those that could not be read."""
    problems = []
    first: dict[int, str] = {}
    for split, cases in splits.items():
        for case in cases:
            try:
                scan, labels = case.read(classes)
                writer.add_examples({split: [_example(case, scan, labels, rank)]})
            except InputError as error:
                problems.append(str(error))
                continue
            for depth in scan.depths if scan.array.any() else ():
                first.setdefault(depth, case.name)
    if len(first) > 1:
        seen = ", ".join(f"{depth} bits in {name}" for depth, name in first.items())
        problems.append(
            f"The 16-bit pictures seem to differ in depth: {seen}. "
            "Set data.frame_bits to the camera's depth."
        )
    return problems


def _example(case: Case, scan: Scan, labels: np.ndarray, rank: int) -> dict[str, Any]:
    if labels.ndim != rank:
        raise InputError(f"{case.name}: frames and volumes cannot be mixed in one data set.")
    example = {"image": scan.array, "mask": labels, "name": case.name, "group": case.group}
    if scan.geometry.affine is not None:
        example["image"] = scan.array.astype(np.float32, copy=False)
        example[AFFINE] = scan.geometry.affine.astype(np.float64)
    return example


def _publish(draft: epath.Path, target: epath.Path) -> None:
    if not is_remote(target):
        draft.rename(target)
        return
    # A bucket cannot rename a folder. Readers look for the info file, so that goes last.
    for file in sorted(draft.iterdir(), key=lambda file: file.name == INFO_FILE):
        file.copy(target / file.name, overwrite=True)
