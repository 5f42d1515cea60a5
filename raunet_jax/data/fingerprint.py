"""Reading every case once: to find all problems, and to measure what planning needs."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from raunet_jax.core.classes import IGNORE, ClassTable, UsualBits
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import KINDS, Scan, slice_shape
from raunet_jax.data.borders import picture_box
from raunet_jax.data.cache import entry_key, private_output
from raunet_jax.data.case import Case, Dataset
from raunet_jax.data.content import (
    case_checksum,
    frame_sketch,
    image_hash,
    is_simple_shape,
    labels_hash,
    oriented_crcs,
)
from raunet_jax.data.flips import Position, class_positions
from raunet_jax.data.intensities import intensity_levels, intensity_percentiles, padding_of
from raunet_jax.data.thickness import surface_areas
from raunet_jax.ops.resample import slabs_of
from raunet_jax.runtime.hosts import map_across_hosts
from raunet_jax.runtime.threads import map_cases

_SAMPLES = 2000
_KEPT_BY_A_CROP = 0.95  # Of the foreground. Outlines often reach a little into a border.


class Fingerprint(BaseModel):
    """What one case holds. Shape and spacing are in canonical axis order.

    Attributes:
      counts: the pixels of each class.
      areas: of a volume, `surface_areas` of each class, in square millimetres.
      levels: for each channel, `intensity_levels`.
      percentiles: of a volume, for each channel, `intensity_percentiles`.
      foreground: of a volume, for each channel, an even sample of the foreground's intensities,
        without padding.
      checksum: of the grid, the pixels and the labels, whatever files they came from.
      image_hash: of the pixels alone; see `content.image_hash`.
      labels_hash: of the class numbers alone, unless they are all the same.
      simple: `is_simple_shape` of the labels.
      oriented: `oriented_crcs`.
      sketch: of a frame, `frame_sketch`.
      depths: `Scan.depths`.
      blank: whether the image has one colour or value all over.
      positions: where each class that it holds lies.
      stored_axes: `Geometry.canonical_axes` of its file.
      picture: the shape of a frame within its black borders. `None` for a volume, and if the
        borders cannot be taken for background.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    counts: list[int]
    areas: list[float]
    levels: list[tuple[float, float, float]]
    percentiles: list[list[float]]
    foreground: list[list[float]]
    checksum: int
    image_hash: str
    labels_hash: str | None
    simple: bool
    oriented: tuple[int, int]
    sketch: str
    depths: tuple[int, ...]
    blank: bool
    positions: dict[int, Position]
    stored_axes: list[tuple[int, bool]]
    picture: tuple[int, ...] | None


def fingerprint_cases(
    dataset: Dataset, cases: Sequence[Case], cache: Path, optional: Sequence[Case] = ()
) -> tuple[Dataset, dict[str, Fingerprint]]:
    """Reads `cases`, and those `optional` cases that can be read.

    All 16-bit pictures are read at one depth. Unless it is set, it is that of most training ones.

    Returns:
      `dataset` with that depth in its classes, and the fingerprints by name.

    Raises:
      InputError: listing every problem of the data set and of `cases`.
    """
    every = [*cases, *optional]
    results = _attempt_all(every, dataset.classes, cache)
    training = [r for case in dataset.train if isinstance(r := results[case.name], Fingerprint)]
    votes = [depth for each in training if not each.blank for depth in each.depths]
    if votes and dataset.classes.frame_bits is None:
        usual = max(statistics.multimode(votes))
        classes = dataclasses.replace(dataset.classes, frame_bits=UsualBits(usual))
        dataset = dataclasses.replace(dataset, classes=classes)
        others = [case for case in every if not _was_read_at(usual, results[case.name])]
        results |= _attempt_all(others, classes, cache) if others else {}
    fingerprints = {name: r for name, r in results.items() if isinstance(r, Fingerprint)}
    faults = [result for case in cases if isinstance(result := results[case.name], str)]
    needed = {case.name: fingerprints[case.name] for case in cases if case.name in fingerprints}
    raise_problems([*dataset.problems, *faults, *_misfits(needed)])
    return dataset, fingerprints


def _attempt_all(
    cases: Sequence[Case], classes: ClassTable, cache: Path
) -> dict[str, Fingerprint | str]:
    """The fingerprint or the fault of each case, by name."""

    def attempt(case: Case) -> dict | str:
        try:
            return cached_fingerprint(case, classes, cache).model_dump(mode="json")
        except InputError as error:
            return str(error)

    results = map_across_hosts(lambda part: map_cases(attempt, part, "Checking cases"), cases)
    return {
        case.name: result if isinstance(result, str) else Fingerprint.model_validate(result)
        for case, result in zip(cases, results, strict=True)
    }


def _was_read_at(depth: int, result: Fingerprint | str) -> bool:
    return isinstance(result, Fingerprint) and set(result.depths) <= {depth}


def _misfits(fingerprints: dict[str, Fingerprint]) -> list[str]:
    kinds = {
        name: f"a {KINDS[len(s.shape)]} of {len(s.levels)} channels"
        for name, s in fingerprints.items()
    }
    return [
        f"{name}: is {kind}, but most cases are {usual}."
        for usual, _ in collections.Counter(kinds.values()).most_common(1)
        for name, kind in kinds.items()
        if kind != usual
    ]


def cached_fingerprint(case: Case, classes: ClassTable, cache: Path) -> Fingerprint:
    """The fingerprint of the case's files as they are now."""
    path = cache / f"{entry_key(case.stamp(), classes)}.json"
    try:
        return Fingerprint.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        fingerprint = take_fingerprint(*case.read(classes), classes)
    with private_output(path) as draft:
        draft.write_text(fingerprint.model_dump_json())
    return fingerprint


def take_fingerprint(scan: Scan, labels: np.ndarray, classes: ClassTable) -> Fingerprint:
    """The fingerprint of one case."""
    grid = scan.geometry.canonical()
    image, marks = scan.geometry.to_canonical(scan.array), scan.geometry.to_canonical(labels)
    slabs = slabs_of(scan.geometry.to_slices(labels), slice_shape(grid.shape))
    counts = np.sum([np.bincount(slab.ravel("K"), minlength=IGNORE + 1) for slab in slabs], 0)
    return Fingerprint(
        shape=grid.shape,
        spacing=grid.spacing,
        counts=counts[: len(classes)].tolist(),
        areas=[] if grid.is_frame else _areas(scan, labels)[: len(classes)].tolist(),
        levels=intensity_levels(image).tolist(),
        percentiles=[] if grid.is_frame else intensity_percentiles(image).tolist(),
        foreground=[] if grid.is_frame else _foreground(image, marks, classes),
        checksum=case_checksum(scan, labels),
        image_hash=image_hash(scan),
        labels_hash=labels_hash(labels, scan.geometry),
        simple=is_simple_shape(labels),
        oriented=oriented_crcs(scan, labels),
        sketch=frame_sketch(image) if grid.is_frame else "",
        depths=scan.depths,
        blank=all(np.ptp(image[..., c]) == 0 for c in range(image.shape[-1])),
        positions=class_positions(marks, image),
        stored_axes=scan.geometry.canonical_axes(),
        picture=_picture(image, marks) if grid.is_frame and classes.background else None,
    )


def _picture(frame: np.ndarray, labels: np.ndarray) -> tuple[int, ...] | None:
    if (box := picture_box(frame)) is None:
        return labels.shape
    foreground = (labels != 0) & (labels != IGNORE)
    is_kept = foreground[box].sum() >= _KEPT_BY_A_CROP * foreground.sum()
    return labels[box].shape if is_kept else None


def _areas(scan: Scan, labels: np.ndarray) -> np.ndarray:
    return surface_areas(scan.geometry.to_slices(labels), scan.geometry.canonical().spacing[::-1])


def _foreground(image: np.ndarray, labels: np.ndarray, classes: ClassTable) -> list[list[float]]:
    inside, samples = (labels >= classes.foreground.start) & (labels != IGNORE), []
    # Canonical order jumps about in memory, so only the planes that hold foreground are searched.
    planes = (np.flatnonzero(inside.any(others)) for others in ((1, 2), (0, 2), (0, 1)))
    box = tuple(slice(at[0], at[-1] + 1) if at.size else slice(0) for at in planes)
    for channel in np.moveaxis(image, -1, 0):
        values = channel[box][inside[box]]
        values = values[values != padding_of(channel)]
        samples.append(values[:: 1 + len(values) // _SAMPLES].tolist())
    return samples
