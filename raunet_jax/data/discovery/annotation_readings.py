"""The ways to read a folder as an annotation tool's export."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from etils import epath

from raunet_jax.config.annotation_settings import AnnotationSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.data.discovery.propose_classes import read_sample
from raunet_jax.data.discovery.reading import Reading
from raunet_jax.data.names.split_names import names_a_split
from raunet_jax.data.sources.annotation_export import by_format, image_name, listing_of
from raunet_jax.data.sources.annotations.contents import Contents, contents_of, folder_of
from raunet_jax.data.sources.annotations.grouping import shared_by_splits
from raunet_jax.data.sources.annotations.labelled import Selection, select
from raunet_jax.data.sources.annotations.parts import FORMATS, Part, read_parts
from raunet_jax.data.sources.listing import FileCase, Listing

_MOST_CHOICES = 3
_DRAWN = 12


def annotation_readings(root: epath.Path, faults: list[str]) -> list[Reading]:
    """Those with the most cases first.

    Args:
      faults: is told why annotations that are there give no cases.
    """
    contents = contents_of(root)
    exports = by_format(parts := read_parts(contents, None, ()))
    faults += [part.problems[0] for part in parts if part.problems and not part.drawings][:3]
    readings = []
    for name, own in exports.items():
        try:
            for reading in _readings(name, own, contents):
                if reading.listing.cases:
                    readings.append(reading)
                else:
                    faults += reading.listing.problems[:1] or reading.listing.notes
        except InputError as error:
            faults.append(str(error))
    return sorted(readings, key=lambda reading: -len(reading.listing.cases))


def _readings(format: str, parts: list[Part], contents: Contents) -> Iterator[Reading]:
    settings = AnnotationSettings.model_validate({"format": format})
    filled = [s for part in parts for each in part.drawings for s in each.shapes if s.fill]
    if filled and all(shape.is_box for shape in filled):
        raise InputError(
            f"The {FORMATS[format]} annotations hold only boxes or points, as for detection. "
            f"To train on them as masks even so, set data.annotations to {{format: {format}}}."
        )
    selection = select(parts, contents, settings)
    choices = _choices(parts, selection)
    if not choices:
        yield _reading(parts, selection, contents, settings)
    for paths in choices:
        files = [file for path in sorted(paths) for file in _patterns(path, contents, format)]
        own = settings.model_copy(update={"files": tuple(files)})
        chosen = [part for part in parts if part.path in paths]
        others = [part for part in parts if part.path not in paths]
        left = [part.path or "." for part in others if part.drawings]
        damaged = [f"Left out {p.problems[0]}" for p in others if p.problems and not p.drawings]
        note = f"Left out {some(left, 3)}, whose pictures are missing or annotated already."
        yield _reading(chosen, select(chosen, contents, own), contents, own, note, *damaged[:3])


def _reading(
    parts: list[Part],
    selection: Selection,
    contents: Contents,
    settings: AnnotationSettings,
    *notes: str,
) -> Reading:
    listing = listing_of(parts, selection, contents, settings)
    said = [*notes, *listing.notes]
    if shared := shared_by_splits(listing):
        said.append(
            f"Set the export's own split aside, since it has {some(shared, 3)} on both sides, "
            "which would flatter the scores."
        )
        listing = replace(listing, splits={})
        settings = settings.model_copy(update={"own_split": False})
    if hidden := _hidden_classes(listing):
        said.append(
            f"Other shapes lie on all of {some(hidden, 3)} in some pictures. If that is not meant, "
            "list the classes from bottom to top in data.segment_order."
        )
    where = f" in {some(settings.files, 3)}" if settings.files else ""
    return Reading(
        f"{FORMATS[str(settings.format)]} annotations{where}",
        {"annotations": settings.model_dump(mode="json", exclude_defaults=True)},
        replace(listing, notes=said),
    )


def _hidden_classes(listing: Listing[FileCase]) -> list[str]:
    """Tools show shapes translucent, so nobody sees that the cornea was drawn over the pupil."""

    def hidden(case: FileCase) -> set[str]:
        values = case.label_values()
        return set((values.segments or {}).values()) - set(map(str, values.counts()))

    if not listing.cases:
        return []
    return sorted(set().union(*read_sample(listing.cases, _DRAWN, hidden)))


def _choices(parts: list[Part], selection: Selection) -> list[set[str]]:
    """Sets of parts that do not label the same pictures; none if all go together.

    A whole export often lies beside its splits, and a second rater beside the first.
    """
    images: dict[str, set[str]] = defaultdict(set)
    for each in selection.labelled:
        if each.found or each.drawing.has_picture:
            images[each.part.path].add(image_name(each) if each.found else each.drawing.file)
    # What labels nothing that is here, such as a split that was not downloaded, is left out.
    wanted = {each.part.path for each in selection.labelled}
    ranked = sorted(
        images, key=lambda p: (not names_a_split(p), "instances" not in p, -len(images[p]), len(p))
    )

    def beginning_with(first: list[str]) -> set[str]:
        chosen, taken = set(), set[str]()
        for path in [*first, *ranked]:
            if 2 * len(images[path] & taken) <= len(images[path]):
                chosen.add(path)
                taken |= images[path]
        return chosen

    choices = [beginning_with([])]
    if not ranked or choices[0] == wanted:
        return []
    rest = [path for path in ranked if path not in choices[0]]
    while rest and len(choices) < _MOST_CHOICES:
        choices.append(beginning_with(rest))
        rest = [path for path in rest if path not in choices[-1]]
    return choices


def _patterns(path: str, contents: Contents, format: str) -> tuple[str, ...]:
    """What stands for a part in `files`. A folder would bring those within it too."""
    if path != folder_of(path):
        return (path,)
    if not any(other != path and other.startswith(path) for other in contents.texts):
        return (posixpath.normpath(path),)
    ending = ".txt" if format == "yolo" else ".json"
    return tuple(path + name for name in contents.texts[path] if name.lower().endswith(ending))
