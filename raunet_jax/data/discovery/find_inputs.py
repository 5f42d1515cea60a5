"""The frames, volumes and videos that `predict` is asked for."""

from collections import defaultdict
from dataclasses import dataclass

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, some
from raunet_jax.data.discovery.channels import Channels
from raunet_jax.data.discovery.roles import images_and_labels, known_layouts
from raunet_jax.data.sources.folders import bare_name, existing, walk
from raunet_jax.io.paths import Kind


@dataclass(frozen=True)
class Input:
    """One thing to segment.

    Attributes:
      name: its path within the input folder, without a suffix.
      paths: one per channel. A channel that is missing is named as it was expected, so that
        reading this input fails and the others can go on.
    """

    name: str
    paths: tuple[epath.Path, ...]
    kind: Kind


def find_inputs(path: epath.PathLike, patterns: PathPatterns | None, channels: int) -> list[Input]:
    """The inputs at or under `path`, sorted by name.

    Args:
      path: a file, a DICOM folder or a tree of folders. One channel's file brings the others.
      patterns: the model's, which tell channels from each other and from labels.
      channels: the channels that the model takes; three for each frame.
    """
    top = existing(path, "The input")
    found = [top] if io.kind(top) else walk(top)
    kinds = {file: kind for file in found if (kind := io.kind(file))}
    if not kinds:
        raise InputError(
            f"{top} {'holds no' if top.is_dir() else 'is not a'} frame (PNG, JPEG, TIFF, BMP), "
            "volume (NIfTI, NRRD, MetaImage, a folder of DICOM slices) or video."
        )
    _, labels = images_and_labels(list(kinds), known_layouts(patterns))
    grouper = Channels(patterns, channels)
    inputs: dict[tuple[epath.Path, ...], Input] = {}
    for file, kind in kinds.items():
        if file not in labels:
            paths, ending = grouper.group(file, kind)
            first = next((each for each in paths if each.is_relative_to(top)), file)
            name = bare_name(first, top)
            inputs[paths] = Input(name[: len(name) - ending], paths, kind)
    _check_names(list(inputs.values()))
    return sorted(inputs.values(), key=lambda each: each.name)


def _check_names(inputs: list[Input]) -> None:
    by_name: dict[str, list[Input]] = defaultdict(list)
    for each in inputs:
        by_name[normal(each.name)].append(each)
    raise_problems(
        [
            f"{some(' + '.join(map(str, each.paths)) for each in same)} would share the output "
            f"name {name!r}. Rename one, or predict them into separate folders."
            for name, same in by_name.items()
            if len(same) > 1
        ]
    )
