"""An annotation tool's export as the truth for `evaluate`, with or without its pictures."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from etils import epath

from raunet_jax.config.annotation_settings import AnnotationSettings
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, some
from raunet_jax.data.sources.annotation_export import by_format, image_name, labels_of, refuse_boxes
from raunet_jax.data.sources.annotations.contents import contents_of
from raunet_jax.data.sources.annotations.grouping import video_name
from raunet_jax.data.sources.annotations.labelled import Labelled, select
from raunet_jax.data.sources.annotations.parts import read_parts
from raunet_jax.data.sources.annotations.pictures import bare
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.listing import NamedLabels
from raunet_jax.io.paths import resolved


def annotation_truths(top: epath.Path, settings: DataSettings) -> list[NamedLabels]:
    """Those in a folder or a file; none if it holds no annotations.

    Raises:
      InputError: if they are damaged, or are only boxes.
    """
    own, contents = settings.annotations or AnnotationSettings(), contents_of(top)
    # The config's paths are from its own root, and mean nothing in another folder.
    is_root = settings.root is not None and resolved(settings.root) == resolved(top)
    if not is_root:
        own = AnnotationSettings(format=own.format, unannotated=own.unannotated)
    exports = by_format(parts := read_parts(contents, None, own.files))
    parts = exports.get(own.format or "") or next(iter(exports.values()), parts)
    if "yolo" in exports and not any(part.names for part in parts) and (above := _described(top)):
        # `labels/val` has its names in the `data.yaml` of its export.
        own = own.model_copy(update={"files": (str(top.relative_to(above)),)})
        parts = read_parts(contents := contents_of(above), "yolo", own.files)
    raise_problems([problem for part in parts for problem in part.problems])
    if not exports:
        return []
    refuse_boxes(parts, selection := select(parts, contents, own), contents)
    names = _images(selection.labelled)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        files = (
            e.drawing.file for e, n in zip(selection.labelled, names, strict=True) if n == twice[0]
        )
        raise InputError(
            f"These pictures are annotated more than once, as in {some(dict.fromkeys(files))}: "
            f"{some(twice, 3)}. Narrow --truth to one annotation of each."
        )
    return [
        NamedLabels(name, labels_of(each, contents, None), video_name(each))
        for name, each in zip(names, selection.labelled, strict=True)
    ]


def _described(top: epath.Path) -> epath.Path | None:
    """The folder one or two above `top` that has a file of YOLO's class names."""
    for folder in top.parents[:2]:
        names = (path.name.lower() for path in children(folder, frames=False))
        if any(name.endswith((".yaml", ".yml", ".names", "classes.txt")) for name in names):
            return folder
    return None


def _images(labelled: Sequence[Labelled]) -> list[str]:
    """Where pictures are not there, folders are guesses. So as few are given as tell them apart."""
    choices = [
        [image_name(each)] * 3 if len(each.found) == 1 else _guesses(each) for each in labelled
    ]
    for names in zip(*choices, strict=True):
        if len(set(names)) == len(names):
            return list(map(normal, names))
    return [normal(own[-1]) for own in choices]


def _guesses(each: Labelled) -> list[str]:
    """The picture's name, its stated path, and that path from the annotations' own place."""
    drawing, part = each.drawing, each.part
    if drawing.video and drawing.video.name:
        stated = f"{bare(drawing.video.name)}/{drawing.frame:06d}"
        name = "/".join(stated.split("/")[-2:])
    else:
        stated = bare(drawing.pictures[0]).replace("\\", "/")
        name = posixpath.basename(stated)
    place = f"{part.name}/"
    paths = (posixpath.normpath(path).split("/") for path in (name, stated, place + stated))
    return ["/".join(level for level in levels if level.strip(".")) for levels in paths]
