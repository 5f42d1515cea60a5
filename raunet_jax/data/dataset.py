"""From the `data` section of a config to its cases, classes and split."""

from collections.abc import Mapping, Sequence

from etils import epath

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import quoted, some
from raunet_jax.data.case import Dataset
from raunet_jax.data.class_table import class_table
from raunet_jax.data.discovery.propose_classes import label_counts
from raunet_jax.data.discovery.propose_roles import may_be_a_split, propose_roles
from raunet_jax.data.grouped_cases import grouped_cases
from raunet_jax.data.label_formats.legends import check_legends, classes_yaml
from raunet_jax.data.own_split import OwnSplit, own_split
from raunet_jax.data.phantoms import phantom_dataset
from raunet_jax.data.sources.annotation_export import list_annotations
from raunet_jax.data.sources.decathlon import list_decathlon
from raunet_jax.data.sources.folders import existing
from raunet_jax.data.sources.known_ids import with_known_ids
from raunet_jax.data.sources.listing import FileCase, Listing, StoredCase, with_splits_in_names
from raunet_jax.data.sources.manifest import list_manifest
from raunet_jax.data.sources.pattern_cases import list_patterns
from raunet_jax.data.sources.tfds.record_cases import list_tfds, renumbering
from raunet_jax.data.splits import recorded_split, split_cases

_SURVEYED = 20


def find_dataset(
    settings: DataSettings, recorded: Mapping[str, Sequence[str]] | None = None
) -> Dataset:
    """Finds, pairs and splits the cases of a config, without reading their pixels.

    Faults of single cases are returned in `Dataset.problems`.

    Args:
      recorded: the names of the cases on each side of a run that has begun. They are kept there.

    Raises:
      InputError: if there is no usable data set. It lists the faults of single cases too.
    """
    if settings.phantoms:
        phantoms, declared, modalities = phantom_dataset(settings.phantoms)
        split = split_cases(phantoms, OwnSplit(), settings.split)
        classes = class_table(settings, declared)
        return Dataset(**split._asdict(), classes=classes, modalities=modalities)
    root = _root(settings)
    listing = list_source(root, settings, strict=recorded is None)
    try:
        classes = _classes(listing, settings)
        if recorded is not None:
            sides = {name: side for side, names in recorded.items() for name in names}
            grouped = grouped_cases(listing, settings.split.groups, sides)
            own, split = OwnSplit(), recorded_split(grouped.cases, listing.splits, recorded)
        else:
            _refuse_unclear(listing, settings)
            grouped = grouped_cases(listing, settings.split.groups)
            own = own_split(root, grouped.cases, listing.splits, settings)
            if own.files:
                grouped = grouped_cases(listing, settings.split.groups, own.sides)
            split = split_cases(grouped.cases, own, settings.split, grouped)
            used = (*split.train, *split.validation)
            check_legends(classes, [case.labels for case in used if isinstance(case, FileCase)])
    except InputError as error:
        raise_problems([*listing.problems, str(error)])
    return Dataset(
        **split._asdict(),
        classes=classes,
        modalities=listing.modalities,
        problems=tuple(listing.problems),
        are_loose_frames=grouped.are_loose_frames,
        split_files=tuple(map(str, own.files)),
        groups_origin=grouped.origin,
        notes=tuple(listing.notes),
    )


def list_source(
    root: epath.Path, settings: DataSettings, *, strict: bool = True
) -> Listing[StoredCase]:
    """The cases of whichever source under `root` the settings name; at least one.

    Args:
      strict: whether a manifest's row that lacks its group or its split is a fault.
    """
    listing: Listing[StoredCase]
    if settings.labels:
        listing = with_known_ids(root, with_splits_in_names(list_patterns(root, settings)))
    elif settings.manifest:
        paths = [root / name for name in settings.manifests]
        rows = with_splits_in_names(list_manifest(paths, settings.roles, strict=strict))
        listing = with_known_ids(root, rows)
    elif settings.annotations:
        listing = with_known_ids(root, list_annotations(root, settings))
    elif settings.dicom:
        from raunet_jax.data.sources.dicom_export import list_dicom  # pydicom is slow to load.

        listing = list_dicom(root, settings)
    elif settings.tfds:
        listing = list_tfds(root, settings.tfds)
    else:
        listing = with_known_ids(root, list_decathlon(root))
    if not listing.cases:
        raise_problems([f"No image under {root} could be paired with a label.", *listing.problems])
    return listing


def _classes(listing: Listing[StoredCase], settings: DataSettings) -> ClassTable:
    if settings.classes is None and listing.classes is None:
        raise InputError(_ask_for_classes(listing, settings))
    classes = class_table(settings, listing.classes)
    if settings.tfds and listing.classes:
        renumbering(listing.classes, classes)  # Refused once here, not for every case.
    return classes


def _refuse_unclear(listing: Listing[StoredCase], settings: DataSettings) -> None:
    likely = {
        name: "split" if may_be_a_split(name, listing.unclear[name]) else "group"
        for name, role in propose_roles(listing).items()
        if role != "unused" and listing.unclear[name] != listing.splits
    }
    if likely:
        what = f"columns of {some(settings.manifests)}" if settings.manifest else "pattern fields"
        first = dict([next(iter(likely.items()))])
        raise InputError(
            f"These {what} are not understood, and may be the patient or the split: "
            f"{some(likely, 20)}. Give each a role in data.roles, as in roles: {quoted(first)}. "
            "The role of one that is neither is unused."
        )


def _root(settings: DataSettings) -> epath.Path:
    if not settings.root:
        raise InputError(
            "data.root is not set. Give the folder that holds the data, in the config or with "
            "--set data.root=FOLDER."
        )
    root = existing(settings.root, "data.root")
    if not root.is_dir():
        raise InputError(f"data.root {root} is a file. Set it to the folder that holds the data.")
    return root


def _ask_for_classes(listing: Listing[StoredCase], settings: DataSettings) -> str:
    counts = label_counts(listing.cases, _SURVEYED, settings.segment_order)
    found = some((f"{value} ({count:,} pixels)" for value, count in counts.most_common()), 12)
    return "\n".join(
        [
            "data.classes is not set, and the data does not name one class for each label value "
            "(nnU-Net's regions do so only if they are listed largest first, and "
            "regions_class_order gives each a different one of its own values). "
            f"The labels of {min(_SURVEYED, len(listing.cases))} cases hold {found}. "
            "Paste these lines under `data:` and name the classes:",
            *classes_yaml(value for value in counts if value not in settings.ignore),
        ]
    )
