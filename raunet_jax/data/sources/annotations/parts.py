"""Finding and reading the annotation files of a folder."""

import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from raunet_jax.core.errors import InputError
from raunet_jax.data.sources.annotations.contents import Contents, within
from raunet_jax.data.sources.annotations.yolo_names import Descriptions
from raunet_jax.io.annotations.drawing import AnnotationFile, Drawing, Shape
from raunet_jax.io.annotations.files import read_annotations, read_text
from raunet_jax.io.annotations.yolo import looks_like_yolo
from raunet_jax.io.paths import is_remote
from raunet_jax.runtime.threads import map_ahead

FORMATS = {
    "supervisely": "Supervisely",
    "cvat": "CVAT",
    "labelme": "LabelMe",
    "coco": "COCO",
    "yolo": "YOLO",
}
"""The name of each. Tools export the last two beside their own, and lose holes in doing so."""
_ENDINGS = {"cvat": ".xml", "yolo": ".txt"}
_ROW = re.compile(r"[\s\d.,;-]+$", re.MULTILINE)
"""Text among the labels that has no row of numbers first is a list or a note."""
_TRIED = 20
_START = 200
"""The bytes of a text file that tell whether it is YOLO's."""


@dataclass
class Part:
    """A file with the drawings of many pictures, or a folder with a file for each picture.

    Attributes:
      path: from the top. A folder's is `""` or ends in `/`.
      format: empty for a file that is too damaged to tell.
      drawings: in a folder, without their outlines, which are read again when they are needed.
      classes: those that it declares.
      names: of YOLO's class numbers.
    """

    path: str
    format: str
    drawings: list[Drawing] = field(default_factory=list)
    classes: Sequence[str] = ()
    names: Mapping[int, str] | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def is_folder(self) -> bool:
        return self.path[-1:] in ("", "/")

    @property
    def name(self) -> str:
        """Its path, without a suffix."""
        return posixpath.normpath(self.path) if self.is_folder else self.path.rpartition(".")[0]


def read_parts(contents: Contents, format: str | None, files: Sequence[str]) -> list[Part]:
    """Those of `format` among `files`; unset, each stands for all."""
    endings = (_ENDINGS.get(format, ".json"),) if format else (".json", *_ENDINGS.values())
    descriptions, parts = Descriptions(contents), list[Part]()
    for folder, all_names in within(contents.texts, files).items():
        names = [name for name in all_names if name.lower().endswith(endings)]
        texts = [name for name in names if name.lower().endswith(".txt")]
        parts += _of_yolo(contents, folder, texts, descriptions)
        parts += _of_files(contents.top, folder, sorted(set(names) - set(texts)))
    return [part for part in parts if not format or part.format in (format, "")]


def _of_files(top: str, folder: str, names: list[str]) -> Iterator[Part]:
    folders: dict[str, list[Drawing]] = defaultdict(list)
    damaged = []
    for name, found in zip(names, _read_all([top + folder + n for n in names]), strict=True):
        if isinstance(found, str):
            kind = "cvat" if name.lower().endswith(".xml") else ""
            damaged.append(Part(folder + name, kind, problems=[found]))
        elif found and found.is_of_one_picture:
            folders[found.format] += found.drawings
        elif found:
            yield Part(folder + name, found.format, list(found.drawings), found.classes)
    yield from (Part(folder, kind, drawings) for kind, drawings in folders.items())
    for part in damaged:
        part.format = part.format or next(iter(folders), "")
        yield part


def _of_yolo(
    contents: Contents, folder: str, names: list[str], descriptions: Descriptions
) -> Iterator[Part]:
    files = [contents.top + folder + name for name in names]
    part = Part(folder, "yolo")
    try:
        if not _holds_yolo(files):
            return
        description = descriptions.nearest(folder)
        if description.has_key_points:
            raise InputError(
                f"{description.file}: has a kpt_shape, so its labels are key points, and no "
                "outlines. Export the data set for segmentation."
            )
    except InputError as error:
        yield Part(folder, "yolo", problems=[str(error)])
        return
    part.names, part.classes = description.names, list(description.names.values())
    split = description.split_of(folder)
    for file, found in zip(files, _read_all(files, part.names), strict=True):
        if isinstance(found, AnnotationFile):
            part.drawings.append(found.drawings[0]._replace(split=split))
        elif found and file != description.file and _ROW.match(read_text(file, _START)):
            part.problems.append(found)
    yield part


def _read_all(
    files: Sequence[str], names: Mapping[int, str] | None = None
) -> list[AnnotationFile | str | None]:
    """What each holds, or why it cannot be read."""

    def read(file: str) -> AnnotationFile | str | None:
        try:
            found = read_annotations(file, names, quickly=True)
        except InputError as error:
            return str(error)
        return _without_outlines(found) if found and found.is_of_one_picture else found

    # Threads overlap the waits for a bucket. On a disk they only fight over the interpreter.
    return list(map_ahead(read, files) if files and is_remote(files[0]) else map(read, files))


def _holds_yolo(files: Sequence[str]) -> bool:
    """Judged by the first few that hold anything."""
    starts = ((file, read_text(file, _START)) for file in files)
    tried = itertools.islice(((file, text) for file, text in starts if text.strip()), _TRIED)
    return any(itertools.starmap(looks_like_yolo, tried))


def _without_outlines(found: AnnotationFile) -> AnnotationFile:
    (drawing,) = found.drawings
    kinds = {Shape(s.label, s.fill, None, s.lacks_outline, s.is_box): None for s in drawing.shapes}
    return found._replace(drawings=[drawing._replace(shapes=tuple(kinds))])
