"""The frames, volumes and videos that `predict` is asked for."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, some
from raunet_jax.data.discovery.channels import Channels
from raunet_jax.data.discovery.hidden_words import revealed
from raunet_jax.data.discovery.roles import images_and_labels, known_layouts
from raunet_jax.data.discovery.stray_masks import stray_masks
from raunet_jax.data.sources.folders import NO_SCANS, bare_name, existing, walk
from raunet_jax.data.sources.labelled_video import is_video
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.data.sources.patterns import levels_of
from raunet_jax.io.paths import Kind, dicom_mark, is_dicom
from raunet_jax.io.volumes import no_volume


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


def find_inputs(
    path: epath.PathLike,
    patterns: PathPatterns | None,
    channels: int,
    *,
    passed: PassedOver | None = None,
    is_output: Callable[[epath.Path], bool] = lambda _: False,
    series: int | str | None = None,
) -> list[Input]:
    """The inputs at or under `path`, sorted by name.

    Args:
      path: a file, a DICOM folder or zip, or a tree. One channel's file brings the others.
      patterns: the model's, which tell channels from each other and from labels.
      channels: the channels that the model takes; three for each frame.
      passed: is told of every other file.
      is_output: whether `predict` wrote a file.
      series: `data.series`. Where it fits a series of a study, the study's others are left out.
    """
    top, passed = existing(path, "The input"), passed or PassedOver()
    found = {file: io.kind(file) for file in walk(top, passed)}
    dicom = {file for file, kind in found.items() if kind == "volume" and is_dicom(file)}
    if top in dicom or (dicom and channels % 3):
        # A CD has a viewer with icons of its own, and a series may lie beside its previews.
        others = {f for f, kind in found.items() if kind and (top in dicom or kind != "volume")}
        passed.add("that lie beside DICOM series", others - dicom)
        found = {file: kind for file, kind in found.items() if file in dicom or file not in others}
    kinds = {file: kind for file, kind in found.items() if kind}
    if not kinds and not top.is_dir() and dicom_mark(top):
        raise no_volume(str(top))
    if not kinds:
        raise InputError(
            f"{top} {'holds no' if top.is_dir() else 'is not a'} frame (PNG, JPEG, TIFF, BMP), "
            "volume (NIfTI, NRRD, MetaImage, a folder or zip of DICOM slices) or video."
        )
    written = set(filter(is_output, kinds))
    if len(written) == len(kinds):
        raise InputError(f"{top} holds nothing but what predict wrote.")
    patterns = revealed(patterns, kinds)
    labels = _labels([file for file in kinds if file not in written], top, patterns)
    passed.add("that predict wrote", written)
    passed.add("that are labels", labels | (found.keys() - kinds.keys()))
    grouper = Channels(patterns, channels)
    inputs: dict[tuple[epath.Path, ...], Input] = {}
    for file, kind in kinds.items():
        if file not in labels and file not in written:
            paths, ending = grouper.group(file, kind)
            first = next((each for each in paths if each.is_relative_to(top)), file)
            name = bare_name(first, top)
            inputs[paths] = Input(name[: len(name) - ending], paths, kind)
    places = {e.paths[0]: e for e in inputs.values() if len(e.paths) == 1 and e.paths[0] in dicom}
    result = [each for each in inputs.values() if each.paths[0] not in places]
    result += _by_patient(top, places, series, passed) if places else []
    if places and not result:
        raise InputError(f"{top} holds DICOM pictures, such as screenshots, but no scan.")
    _check_names(result)
    return sorted(result, key=lambda each: each.name)


def _by_patient(
    top: epath.Path,
    places: Mapping[epath.Path, Input],
    series: int | str | None,
    passed: PassedOver,
) -> list[Input]:
    """A folder or a zip may hold several patients, and a series may be spread over folders."""
    from raunet_jax.data.sources.dicom_scans import survey, unwanted

    found = survey(top, places)
    left_out = set(unwanted(found.holdings, series))
    passed.add("that are not the series of data.series", (each.place for each in left_out))
    used = {file for each in found.holdings for scan in each.scans for file in scan.files}
    extras = (entry for entry in found.entries if entry not in used and not entry.is_labels)
    passed.add(NO_SCANS, (epath.Path(entry.path) for entry in extras))
    return [places[place] for place in found.unreadable] + [
        places.get(each.path) or Input(each.name, (each.path,), "volume")
        for each in found.holdings
        if each not in left_out
    ]


def _labels(
    files: list[epath.Path], top: epath.Path, patterns: PathPatterns | None
) -> set[epath.Path]:
    layouts = known_layouts(patterns)
    _, labels = images_and_labels(files, layouts)
    # A pattern that is all field, as `{name}.png` is, fits a mask as well as an image.
    telling = [p for layout in layouts for p in layout.images if re.search(r"[^\W_]", p.fixed)]
    rest = {file: levels_of(file) for file in files if file not in labels and not is_video(file)}
    images = {f for f, levels in rest.items() if any(p.match(levels) is not None for p in telling)}
    return labels | stray_masks(list(rest), top, images)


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
