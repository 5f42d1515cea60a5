"""What every output format provides, and what it is given."""

import abc
import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from etils import epath

from raunet_jax.config.predict_settings import Role
from raunet_jax.inference.segmenter import Segmentation


def with_ending(base: epath.Path, ending: str) -> epath.Path:
    """The output of `base` that has this ending, such as `.volumes.csv` or `/000000.png`."""
    return epath.Path(f"{base}{ending}")


def file_digest(path: epath.Path) -> str:
    """A hash of a file's bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**18):
            digest.update(block)
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Destination:
    """Where the outputs of one scan are written. They go to the output folder once all are there.

    Attributes:
      base: a local path, to which each file adds its ending.
      sources: the files or DICOM folders that the scan was read from, one for each channel.
      colours: `predict.colours`.
      roles: `predict.roles`.
      name: what the outputs are called in the output folder.
    """

    base: epath.Path
    sources: tuple[epath.Path, ...]
    colours: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict)
    name: str = ""
    _digests: dict[str, str] = field(default_factory=dict)

    def path(self, ending: str) -> epath.Path:
        """The output with this ending, such as `.volumes.csv`."""
        return with_ending(self.base, ending)

    @contextlib.contextmanager
    def writing(self, ending: str) -> Iterator[epath.Path]:
        """Gives `path` to a block that writes it. Only such files become outputs."""
        yield self.path(ending)
        self.add(ending)

    def add(self, ending: str) -> None:
        """Makes an output of a file that is at its `path` already."""
        path = self.path(ending)
        self._digests[str(path)] = file_digest(path)

    def link(self, ending: str, source: epath.Path, digest: str) -> None:
        """Makes an output of a local file with this hash, which also stays where it is."""
        path = f"{self.base}{ending}"
        try:
            os.link(source, path)
        except OSError:  # Not every disk has hard links.
            shutil.copyfile(source, path)
        self._digests[path] = digest

    def written(self) -> dict[str, str]:
        """The hash of each file that has been written, by its ending."""
        return {p.removeprefix(str(self.base)): self._digests[p] for p in sorted(self._digests)}


class OutputWriter(abc.ABC):
    """Writes a segmentation in one format.

    Attributes:
      ranks: 2 if it is for frames, and 3 if it is for volumes.
    """

    ranks: ClassVar[tuple[int, ...]] = (2, 3)
    needs_probabilities: ClassVar[bool] = False
    needs_image: ClassVar[bool] = False

    @abc.abstractmethod
    def endings(self, result: Segmentation) -> list[str]:
        """Of all files that `write` may make."""

    def earlier_endings(self, result: Segmentation, base: epath.Path) -> list[str]:
        """Of the files that it may have made at `base`, for this model or another."""
        return self.endings(result)

    @abc.abstractmethod
    def write(self, result: Segmentation, destination: Destination) -> None:
        """Writes each file inside `destination.writing`."""
