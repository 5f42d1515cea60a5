"""Telling an annotation file from the other JSON, XML and text that lie with a data set."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

from etils import epath
from pydantic_core import from_json

from raunet_jax.core.errors import InputError
from raunet_jax.io.annotations.coco import read_coco
from raunet_jax.io.annotations.cvat import read_cvat
from raunet_jax.io.annotations.drawing import AnnotationFile, parsing
from raunet_jax.io.annotations.labelme import read_labelme
from raunet_jax.io.annotations.supervisely import read_supervisely
from raunet_jax.io.annotations.yolo import read_yolo
from raunet_jax.io.paths import is_remote

_HEAD = 2**16
_SIGNS = re.compile(r'"(shape_type|classTitle|segmentation|category_id|file_name)"\s*:')
"""A file that does not parse is a damaged annotation only if it has one of these."""
_PICTURE = re.compile(rb'"imageData"\s*:\s*"(?=[^"])')


def read_annotations(
    file: str, names: Mapping[int, str] | None = None, *, quickly: bool = False
) -> AnnotationFile | None:
    """What `file` holds, or `None` if it is no annotation. Any `.txt` is taken for YOLO's.

    Args:
      names: those of YOLO's classes.
      quickly: whether to stop at a picture inside the file, and so not learn its stated size.
    """
    ending = file[file.rfind(".") :].lower()
    with parsing(file), _open(file) as stream:
        data = stream.read(_HEAD)
        if not data and ending != ".txt":  # YOLO's are empty where a picture shows nothing.
            raise InputError(f"{file}: is empty. Export or copy it again, or remove it.")
        if ending == ".xml":
            is_cvat = re.search(
                rb"<annotations\b|<!DOCTYPE\s+annotations\b", data.replace(b"\0", b"")
            )
            return read_cvat(file, data + stream.read()) if is_cvat else None
        if quickly and (head := _before_picture(data)):
            data = head
        elif len(data) == _HEAD:
            data += stream.read()
        if ending == ".txt":
            return read_yolo(file, as_text(data), names or {})
        if not isinstance(content := _parsed(data), dict):
            return None
        return (
            read_labelme(file, content)
            or read_coco(file, content)
            or read_supervisely(file, content)
        )


def read_text(file: str, limit: int = -1) -> str:
    """The first `limit` bytes of a file. What cannot be decoded is replaced."""
    with parsing(file), _open(file) as stream:
        return as_text(stream.read(limit), "replace")


def embedded_picture(file: epath.PathLike) -> bytes:
    """The encoded picture inside a LabelMe file."""
    with parsing(str(file)):
        return base64.b64decode(_parsed(epath.Path(file).read_bytes())["imageData"])


def as_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 of Windows' tools."""
    return data.decode(json.detect_encoding(data), errors)


def _open(file: str) -> BinaryIO:
    """Making an `epath.Path` takes longer than reading a small file."""
    return epath.Path(file).open("rb") if is_remote(file) else open(file, "rb")  # type: ignore[return-value]


def _before_picture(data: bytes) -> bytes:
    """LabelMe writes the picture after the shapes, and it is a hundred times as long."""
    found = _PICTURE.match(data, max(data.find(b'"imageData"'), 0))
    head = data[: found.end()] if found else b""
    return head + b'..."}' if b'"imagePath"' in head and b'"shapes"' in head else b""


def _parsed(data: bytes) -> Any:
    """Pydantic's parser is twice as quick as Python's."""
    try:
        return from_json(as_text(data))
    except ValueError:
        if _SIGNS.search(as_text(data, "replace")):
            raise
        return None
