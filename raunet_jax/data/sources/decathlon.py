"""Folders of the Medical Segmentation Decathlon, and nnU-Net's raw folders."""

from dataclasses import replace

from etils import epath

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.dataset_json import DESCRIPTION, DatasetJson
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.layout import Layout
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.data.sources.pattern_cases import list_cases
from raunet_jax.data.sources.patterns import Pattern
from raunet_jax.io.images import is_frame
from raunet_jax.io.json_files import read_json


def decathlon_layout(part: str, numbered: int = 0) -> Layout:
    """The layout of part `Tr` or `Ts`, whose images have `numbered` files, `_0000` onwards."""
    ends = [f"_{channel:04d}" for channel in range(numbered)] or [""]
    return Layout.of([f"images{part}/{{name}}{end}.*" for end in ends], f"labels{part}/{{name}}.*")


def list_decathlon(root: epath.Path) -> Listing[FileCase]:
    """The cases of `imagesTr`; of `imagesVa`; and those of `imagesTs` that have labels."""
    if not (root / DESCRIPTION).exists():
        raise InputError(
            f"{root} has no {DESCRIPTION}, so it is not a Decathlon or nnU-Net folder. Correct "
            "data.root, or say where the cases are with data.images and data.labels, "
            "data.manifest or data.tfds. `raunet init FOLDER` writes these for most folders."
        )
    description = read_json(root / DESCRIPTION, DatasetJson)
    if description.dataset:
        train = Listing(
            [
                FileCase(
                    name,
                    name,
                    tuple(root / p for p in files.images),
                    open_labels(root / files.label),
                )
                for name, files in description.dataset.items()
            ]
        )
    else:
        train = _list_part(root, "Tr", description)
    if not train.cases and not train.problems:
        raise InputError(f"{root} has a {DESCRIPTION}, but no cases in imagesTr and labelsTr.")
    cases, splits, problems = list(train.cases), {}, list(train.problems)
    taken = {case.name for case in cases}
    for part, split in _held_out_parts(root).items():
        listing = _list_part(root, part, description)
        problems += listing.problems if split == "validation" and listing.cases else []
        is_apart = split != "test" and taken.isdisjoint(case.name for case in listing.cases)
        for case in listing.cases:
            name = case.name if is_apart else f"{split if part == 'Ts' else part}/{case.name}"
            cases.append(replace(case, name=name, group=name))
            splits[name] = split
        taken |= splits.keys()
    stacked = len(description.channels) or None
    return Listing(
        [replace(case, channels=stacked) if len(case.images) == 1 else case for case in cases],
        splits,
        _classes(description),
        description.modalities(),
        problems,
    )


def _held_out_parts(root: epath.Path) -> dict[str, str]:
    """The split of each folder such as `imagesVa`, by what follows `images`."""
    parts = [path.name[6:] for path in children(root) if path.name.startswith("images")]
    splits = {part: usual_split(part) for part in parts}
    return {part: split for part, split in splits.items() if split in ("validation", "test")}


def _list_part(root: epath.Path, part: str, description: DatasetJson) -> Listing[FileCase]:
    """Decathlon's images are named as their labels; nnU-Net's add a number to that name."""
    numbered = len(description.channels) or 1
    first, second = (Pattern(f"images{part}/{{name}}_000{n}.*").find(root) for n in (0, 1))
    if (image := next(first, None)) is None:
        return list_cases(root, decathlon_layout(part))
    if numbered == 3 and is_frame(image) and next(second, None) is None:
        numbered = 1  # One picture holds red, green and blue.
    listings = [list_cases(root, decathlon_layout(part, n)) for n in (numbered, 0)]
    return max(listings, key=lambda listing: len(listing.cases))


def _classes(description: DatasetJson) -> ClassTable | None:
    """Faulty labels do no harm if `data.classes` is set, and otherwise that is asked for."""
    try:
        return description.classes()
    except InputError:
        return None
