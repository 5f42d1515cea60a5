"""An annotation tool's export as the truth for `evaluate`, with or without its pictures."""

import posixpath
from collections import Counter

from etils import epath

from raunet_jax.config.annotation_settings import AnnotationSettings
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import raise_problems
from raunet_jax.core.text import normal
from raunet_jax.data.sources.annotation_export import by_format, image_name, labels_of, refuse_boxes
from raunet_jax.data.sources.annotations.contents import contents_of, folder_of
from raunet_jax.data.sources.annotations.grouping import video_name
from raunet_jax.data.sources.annotations.labelled import Labelled, select
from raunet_jax.data.sources.annotations.parts import read_parts
from raunet_jax.data.sources.annotations.pictures import bare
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
    raise_problems([problem for part in parts for problem in part.problems])
    if not exports:
        return []
    refuse_boxes(parts, selection := select(parts, contents, own), contents)
    names = [_image(each) for each in selection.labelled]
    is_repeated = max(Counter(names).values(), default=0) > 1
    return [
        NamedLabels(
            normal(_image(each, with_place=True) if is_repeated else name),
            labels_of(each, None),
            video_name(each),
        )
        for name, each in zip(names, selection.labelled, strict=True)
    ]


def _image(each: Labelled, *, with_place: bool = False) -> str:
    """With no picture to go by, a path that a file states is taken to be from the top, unless
    several files state the same. Then each file's own place tells them apart."""
    drawing = each.drawing
    if len(each.found) == 1:
        return image_name(each)
    if drawing.video and drawing.video.name:
        stated = f"{bare(drawing.video.name)}/{drawing.frame:06d}"
    else:
        stated = bare(drawing.pictures[0]).replace("\\", "/")
    if with_place or each.part.is_folder:
        stated = posixpath.join(folder_of(each.part.path), stated)
    if with_place and not each.part.is_folder:
        stem = posixpath.splitext(posixpath.basename(each.part.path))[0]
        stated = stated if folder_of(each.part.path) else f"{stem}/{stated}"
    return "/".join(level for level in posixpath.normpath(stated).split("/") if level.strip("."))
