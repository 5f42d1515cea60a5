"""A hidden file beside each input's outputs, which says what they were made from."""

import functools
import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass
from typing import Self

from etils import epath

from raunet_jax.inference.outputs.mask import MASK_ENDINGS
from raunet_jax.inference.outputs.video_summary import AREAS_ENDING
from raunet_jax.inference.outputs.writer import file_digest

MAIN_ENDINGS = MASK_ENDINGS | {"video": AREAS_ENDING}
"""The output that each kind of input always has. It is put in place last."""

_LONGEST_NAME = 255


@dataclass(frozen=True)
class Receipt:
    """It names no path, so it stays true when the inputs or outputs are moved or copied.

    Attributes:
      content: a hash of the input's pixels.
      model: a hash of the model.
      files: the hash of each output as it was written, by its ending.
      frames: the options that chose a video's frames, if it was not predicted whole.
    """

    content: str
    model: str
    files: dict[str, str]
    frames: str = ""

    @classmethod
    def read(cls, path: epath.Path) -> Self | None:
        """`None` if there is none, or if it is damaged: then its files are anyone's."""
        try:
            receipt = cls(**json.loads(path.read_bytes()))
            inside = isinstance(receipt.files, dict) and "/.." not in "".join(receipt.files)
            return receipt if inside else None
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return None

    def write(self, path: epath.Path) -> None:
        """Writes it as JSON."""
        path.write_text(json.dumps(asdict(self)))


def receipt_path(base: epath.Path, kind: str) -> epath.Path:
    """The receipt of the outputs whose names begin with `base`."""
    return base.parent / _receipt_name(base.name + MAIN_ENDINGS[kind])


def _receipt_name(main: str) -> str:
    if len(os.fsencode(name := f".{main}.raunet")) <= _LONGEST_NAME:
        return name
    return f".{hashlib.sha256(os.fsencode(main)).hexdigest()}.raunet"


class ReceiptSearch:
    """Tells the files that `predict` wrote from others, with one listing of each folder."""

    def __init__(self) -> None:
        self._names = functools.cache(_hidden_names)
        self._read = functools.lru_cache(8)(Receipt.read)

    def wrote(self, path: epath.Path) -> bool:
        """Whether `path` is an untouched output."""
        splits = [(path.parent, path.name[: dot.start()]) for dot in re.finditer(r"\.", path.name)]
        # A video's frames and a volume's structures are in a folder that has the input's name.
        splits.append((path.parent.parent, path.parent.name))
        for folder, name in splits:
            receipts = self._names(folder) & {
                _receipt_name(name + e) for e in MAIN_ENDINGS.values()
            }
            for receipt in filter(None, (self._read(folder / each) for each in receipts)):
                ending = str(path).removeprefix(str(folder / name))
                if ending in receipt.files and receipt.files[ending] == file_digest(path):
                    return True
        return False


def _hidden_names(folder: epath.Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir() if path.name.startswith(".")}
    except OSError:
        return set()
