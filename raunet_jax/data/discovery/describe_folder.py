"""Writing the `data` section of a config for a folder that a user already has."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import SplitSettings
from raunet_jax.core.classes import IGNORE
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted, some
from raunet_jax.data.discovery.guess_layout import guess_layout, with_named_groups
from raunet_jax.data.discovery.propose_classes import classes_yaml, label_counts, read_sample
from raunet_jax.data.sources.decathlon import DESCRIPTION, list_decathlon
from raunet_jax.data.sources.folders import children, existing, walk
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.data.sources.manifest import list_manifest
from raunet_jax.data.splits import FOLDS_FILE, usual_split

_SHAPES_READ = 12
_LABELS_READ = {2: 5000, 3: 100}
_EXAMPLE = """\
Write the patterns yourself. A {field} stands for what varies, and {group} is the patient or video:
data:
  images: "{group}/images/{name}.jpg"
  labels: "{group}/masks/{name}.png\""""


@dataclass(frozen=True)
class Description:
    """What `describe_folder` found.

    Attributes:
      data_yaml: the `data:` section of a config, with comments.
      rank: 2 for frames, 3 for volumes.
      shape: the median shape of a sample of the cases; of volumes, in canonical axis order.
    """

    data_yaml: str
    rank: int
    shape: tuple[int, ...]


def describe_folder(folder: epath.PathLike) -> Description:
    """Works out where the cases of `folder` are, how they are split and which values they hold."""
    root = existing(folder, "The folder")
    if not root.is_dir():
        raise InputError(f"{root} is a file. Give the folder that holds the images and labels.")
    source, listing = _source(root)
    shapes = read_sample(listing.cases, _SHAPES_READ, _shape)
    rank = Counter(map(len, shapes)).most_common(1)[0][0]
    median = np.median([shape for shape in shapes if len(shape) == rank], axis=0)
    lines = ["data:", f"  root: {quoted(str(root))}", *source]
    if listing.problems:
        lines.append(f"  # {len(listing.problems)} files are unpaired; `raunet check` lists them.")
    lines += [*_classes(listing, rank), *_split(root, listing)]
    return Description("\n".join(lines) + "\n", rank, tuple(round(size) for size in median))


def _source(root: epath.Path) -> tuple[list[str], Listing[FileCase]]:
    """The lines that say where the cases are, and the cases."""
    faults: list[str] = []
    indexes = [path for path in children(root) if path.suffix.lower() == ".csv"]
    if (root / DESCRIPTION).exists():
        indexes.insert(0, root / DESCRIPTION)
    for path in indexes:
        is_manifest = path.name != DESCRIPTION
        try:
            listing = list_manifest(path) if is_manifest else list_decathlon(root)
        except InputError as error:
            faults.append(str(error))
            continue
        if listing.cases and is_manifest:
            return [f"  manifest: {quoted(path.name)}"], listing
        if listing.cases:
            return [f"  # A Decathlon or nnU-Net folder, as its {DESCRIPTION} describes."], listing
        faults += listing.problems[:1]
    files = [path for path in walk(root) if io.kind(path) != "video"]
    layout = guess_layout(root, files)
    if layout is None:
        held = some(path.relative_to(root) for path in files) or "no frames or volumes"
        raise InputError(
            "\n".join(
                [
                    f"Cannot tell the images from the labels in {root}, which holds {held}.",
                    *faults,
                    _EXAMPLE,
                ]
            )
        )
    layout, listing = with_named_groups(root, layout)
    images = [pattern.text for pattern in layout.images]
    used = len(listing.cases) * len(layout.patterns)
    note = "  # one per channel; remove any that is not" if len(images) > 1 else ""
    return [
        f"  # {len(listing.cases)} cases, from {used} of the folder's {len(files)} files.",
        "  # Images and labels are paired by their {fields}. {group} is the patient or video.",
        f"  images: {quoted(images if len(images) > 1 else images[0])}{note}",
        f"  labels: {quoted(layout.label.text)}",
    ], listing


def _shape(case: FileCase) -> tuple[int, ...]:
    scan = io.read_image(case.images[0], channels=case.channels, bits=16)
    return scan.geometry.canonical().shape


def _classes(listing: Listing[FileCase], rank: int) -> list[str]:
    if declared := listing.classes:
        lines = [f"  classes:  # from {DESCRIPTION}"]
        for name, own in zip(declared.names, declared.values, strict=True):
            lines.append(f"    {quoted(name)}: {quoted(own if len(own) > 1 else own[0])}")
        background = declared.names[0] if declared.background else None
        return [*lines, f"  background: {quoted(background)}"]
    count = min(_LABELS_READ[rank], len(listing.cases))
    values = label_counts(listing.cases, count)
    if not 2 <= len(values) <= IGNORE:
        raise InputError(
            f"The labels, such as {listing.cases[0].labels.path}, hold {len(values)} values in all "
            f"({some(values)}), but 2 to {IGNORE} classes are needed. Check that they are masks."
        )
    return [
        f"  # TO FILL IN: name the classes. These are the values in {count} of "
        f"{len(listing.cases)} label files.",
        "  # A class may list several values, as in [1, 2]. Values to leave out go in `ignore`.",
        *classes_yaml(values),
    ]


def _split(root: epath.Path, listing: Listing[FileCase]) -> list[str]:
    own = sorted(set(listing.splits.values()))
    validation, test = (
        [s for s in own if usual_split(s) == kind] for kind in ("validation", "test")
    )
    groups = {case.group for case in listing.cases if listing.splits.get(case.name) not in test}
    lines = ["  split:"]
    if not all(map(usual_split, own)):
        lines.append(f"    # TO FILL IN: the splits to hold out, among {quoted(own)}.")
        validation = validation or [split for split in own if not usual_split(split)][-1:]
    if validation or len(groups) < 2:
        lines.append(f"    validation: {quoted(validation if len(groups) > 1 else [])}")
    elif (root / FOLDS_FILE).exists():
        lines.append(f"    fold: 0  # of those in {FOLDS_FILE}")
    else:
        lines += [
            f"    # Folds over {len(groups)} groups. To choose your own: "
            f"validation: {quoted([max(groups)])}",
            f"    folds: {min(len(groups), SplitSettings().folds)}",
            "    fold: 0",
        ]
    if test:
        lines.append(f"    test: {quoted(test)}")
    if io.kind(listing.cases[0].images[0]) == "frame" and all(
        c.name == c.group for c in listing.cases
    ):
        lines.append("    # Frames of one video should share a group, or the scores will flatter.")
    return lines
