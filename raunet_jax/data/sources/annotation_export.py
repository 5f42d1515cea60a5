"""The cases of an annotation tool's export: COCO, CVAT, LabelMe, Supervisely or YOLO."""

from collections import defaultdict
from collections.abc import Sequence

from etils import epath

from raunet_jax.config.annotation_settings import AnnotationSettings
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import some
from raunet_jax.data.label_formats.drawn_labels import DrawnLabels
from raunet_jax.data.sources.annotations.contents import Contents, contents_of
from raunet_jax.data.sources.annotations.grouping import case_names, known_videos, own_splits
from raunet_jax.data.sources.annotations.labelled import Labelled, Selection, select
from raunet_jax.data.sources.annotations.parts import FORMATS, Part, read_parts
from raunet_jax.data.sources.annotations.pictures import bare
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.io.annotations.drawing import is_background
from raunet_jax.io.annotations.labelme import IGNORED
from raunet_jax.io.video_stills import still_path


class EmbeddedCase(FileCase):
    """One whose picture is inside its LabelMe file."""

    def is_frame(self) -> bool:
        return True


def list_annotations(root: epath.Path, settings: DataSettings) -> Listing[FileCase]:
    """The cases that `data.annotations` names, with their classes, splits and videos."""
    own = settings.annotations or AnnotationSettings()
    contents = contents_of(root)
    exports = by_format(parts := read_parts(contents, own.format, own.files))
    if len(exports) > 1:
        raise InputError(
            f"{root} holds annotations of several formats: {some(exports)}. Choose one in "
            "data.annotations.format."
        )
    if not exports:
        raise_problems([problem for part in parts for problem in part.problems])
        what = FORMATS[own.format] if own.format else some(FORMATS.values())
        where = f"{some(own.files)} under {root}" if own.files else root
        raise InputError(
            f"data.annotations: found no file of {what} in {where}. Check data.root, "
            "and the format and files in data.annotations. `raunet init FOLDER` works them out."
        )
    (parts,) = exports.values()
    return listing_of(parts, select(parts, contents, own), contents, own)


def by_format(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """The parts of each format that has drawings, with the damaged files that may be its."""
    formats = {part.format for part in parts if part.drawings}
    return {
        name: [p for p in parts if p.format == name or not (p.format or name in ("cvat", "yolo"))]
        for name in FORMATS
        if name in formats
    }


def listing_of(
    parts: Sequence[Part], selection: Selection, contents: Contents, settings: AnnotationSettings
) -> Listing[FileCase]:
    """The cases of what was selected from `parts`."""
    refuse_boxes(parts, selection, contents)
    problems = [problem for part in parts for problem in part.problems]
    usable = sorted(_usable(selection.labelled, contents, problems).items())
    names = case_names([image for (image, _), _ in usable])
    labelled = dict(zip(names, (each for _, each in usable), strict=True))
    splits = own_splits(labelled)
    drawn = [name for name in selection.classes if name != IGNORED and not is_background(name)]
    return Listing(
        [_case(name, each, contents) for name, each in labelled.items()],
        splits if settings.own_split else {},
        ClassTable(
            ("background", *drawn),
            ((0,), *((name,) for name in drawn)),
            ignore=(IGNORED,) if IGNORED in selection.classes else (),
        ),
        problems=problems,
        ids=known_videos(labelled, splits) if labelled else None,
        notes=selection.notes,
    )


def refuse_boxes(parts: Sequence[Part], selection: Selection, contents: Contents) -> None:
    """Refuses an export in which nothing has an area."""
    if selection.classes:
        return
    raise_problems([problem for part in parts for problem in part.problems])
    has_boxes = any(s.lacks_outline for p in parts for each in p.drawings for s in each.shapes)
    held = "only boxes, which are for detection" if has_boxes else "no shape with an area"
    raise InputError(
        f"The annotations in {some((contents.top + p.path for p in parts if p.drawings), 3)} hold "
        f"{held}. Segmentation needs polygons or masks; export those."
    )


def labels_of(each: Labelled, contents: Contents, picture: epath.Path | None) -> DrawnLabels:
    """A drawing as a source of labels."""
    part, drawing = each.part, each.drawing
    is_read_again = part.is_folder and drawing.shapes
    path = contents.as_path(drawing.file)
    return DrawnLabels(path, part.format, None if is_read_again else drawing, picture, part.names)


def image_name(each: Labelled) -> str:
    """The path of a picture that was found, without its suffix; of a frame, as `predict` has it."""
    path = each.found[0]
    return f"{bare(path)}/{each.drawing.frame:06d}" if each.is_in_a_video else bare(path)


def _usable(
    labelled: Sequence[Labelled], contents: Contents, problems: list[str]
) -> dict[tuple[str, str], Labelled]:
    """By its image's name and file, each drawing that has one picture, and has it to itself."""
    claims: dict[tuple[str, str], list[Labelled]] = defaultdict(list)
    missing: dict[str, list[str]] = defaultdict(list)
    unclear = defaultdict(list)
    for each in labelled:
        drawing = each.drawing
        if len(each.found) == 1:
            claims[image_name(each), each.found[0]].append(each)
        elif drawing.has_picture:
            file = drawing.file[len(contents.top) :]
            claims[file[: -len(".json")], file].append(each._replace(found=(file,)))
        elif each.found:
            unclear[each.part.path].append(each.found)
        elif drawing.shapes:  # With nothing drawn on it, no work is lost.
            stated = drawing.pictures[-1:] or ((drawing.video.name,) if drawing.video else ())
            missing[each.part.path] += stated
    problems += [
        f"{contents.top}{path} annotates what is not among the pictures and videos under "
        f"{contents.top}: {some(dict.fromkeys(names), 3)}. Put them there, correct "
        "data.annotations.images, or leave these annotations out of data.annotations.files."
        for path, names in missing.items()
    ]
    problems += [
        f"{contents.top}{path} does not say which picture is meant in {len(choices)} case(s), as "
        f"among {some(choices[0], 3)}. Name their folder in data.annotations.images."
        for path, choices in unclear.items()
    ]
    twice: dict[str, list[str]] = defaultdict(list)
    for (image, _), rivals in claims.items():
        if len(rivals) > 1:
            twice[some(dict.fromkeys(each.drawing.file for each in rivals))].append(image)
    problems += [
        f"These pictures are annotated more than once, in {files}: {some(images, 3)}. Keep one "
        "annotation of each, or choose among the files in data.annotations.files."
        for files, images in twice.items()
    ]
    return {key: rivals[0] for key, rivals in claims.items() if len(rivals) == 1}


def _case(name: str, each: Labelled, contents: Contents) -> FileCase:
    (file,) = each.found
    picture = contents.as_path(contents.top + file)
    if each.is_in_a_video:
        picture = still_path(picture, each.drawing.frame)
    kind = EmbeddedCase if contents.top + file == each.drawing.file else FileCase
    return kind(name, name, (picture,), labels_of(each, contents, picture))
