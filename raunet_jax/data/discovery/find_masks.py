"""The mask files in the two folders that `evaluate` is given."""

import dataclasses
import re
from collections.abc import Collection, Sequence

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import normal
from raunet_jax.data.discovery.find_truths import (
    Truths,
    gathered_masks,
    single_masks,
)
from raunet_jax.data.discovery.hidden_words import revealed
from raunet_jax.data.discovery.roles import images_and_labels, known_layouts
from raunet_jax.data.label_formats import holds_labels
from raunet_jax.data.sources.folders import bare_name, walk
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.io.paths import is_dicom

NO_MASKS = "that are no masks, or copies of them"
_BY_PRODUCT = re.compile(r"\.(probabilities|overlay|timeline)\.", re.IGNORECASE)


def predicted_masks(
    top: epath.Path, other: epath.Path, passed: PassedOver
) -> list[tuple[str, epath.Path]]:
    """Those under `top`, each with its name. `other` is the truth folder."""
    masks = _mask_files(_files(top, other, passed), top, passed)
    # `--planning` writes each mask a second time, for Slicer.
    copies = {p.with_name(p.name.removesuffix(".nii.gz") + ".seg.nrrd") for p in masks}
    predictions = [path for path in masks if io.kind(path) and path not in copies]
    passed.add(NO_MASKS, set(masks) - set(predictions))
    return [(normal(bare_name(path, top)), path) for path in predictions]


def true_masks(
    top: epath.Path,
    other: epath.Path,
    patterns: PathPatterns | None,
    predictions: Sequence[tuple[str, epath.Path]],
    passed: PassedOver,
) -> Truths:
    """The truths under `top` that are masks. `other` is the prediction folder."""
    files = _files(top, other, passed)
    layouts = known_layouts(revealed(patterns, [*files, *(path for _, path in predictions)]))
    names, own = [name for name, _ in predictions], layouts[0]
    if not (truths := gathered_masks(files, top, own, names)):
        series = {p for p in files if patterns and is_dicom(p) and own.role(p)[0] is own.label}
        masks = _mask_files(files, top, passed, series)
        images, _ = images_and_labels(masks, layouts)
        passed.add("that are images", images)
        # A structure's mask must not be taken for a label map.
        plain = [layout for layout in layouts if not layout.has_structures]
        truths = single_masks([path for path in masks if path not in images], top, plain)
    if not (patterns and patterns.labels):
        return truths
    # `predict` also segments what lies beside a layout's images, such as those of the other eye.
    fitting = {name for name in names if own.images[0].match(name.split("/")) is not None}
    is_layout = any(map(truths.find, fitting))

    def needs_truth(name: str) -> bool:
        is_beside = is_layout and name not in fitting and len(own.images) == 1
        return truths.needs_truth(name) and not (is_beside or patterns.partly_labelled)

    return dataclasses.replace(truths, needs_truth=needs_truth)


def _files(top: epath.Path, other: epath.Path, passed: PassedOver) -> list[epath.Path]:
    """Those under `top`, less those of the `other` folder if that lies within it."""
    nested = other != top and other.is_relative_to(top)
    return [path for path in walk(top, passed) if not (nested and path.is_relative_to(other))]


def _mask_files(
    files: list[epath.Path],
    top: epath.Path,
    passed: PassedOver,
    series: Collection[epath.Path] = (),
) -> list[epath.Path]:
    """A DICOM series is an image, unless it is among `series`."""
    masks = [
        path
        for path in files
        if holds_labels(path) and not _BY_PRODUCT.search(path.name)
        if path in series or not (io.kind(path) and is_dicom(path))
    ]
    scored = {path for path in files if ".probabilities." in path.name.lower()}
    passed.add(NO_MASKS, set(files) - set(masks) - scored)
    if not masks:
        raise InputError(f"{top} holds no masks: no PNG, NIfTI, NRRD or other label file.")
    return masks
