"""What every output format provides, and what it is given."""

import abc
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ClassVar

from etils import epath

from raunet_jax.inference.outputs.ledger import Ledger
from raunet_jax.inference.segmenter import Segmentation


@dataclass(frozen=True)
class Destination:
    """Where the outputs of one scan go.

    Attributes:
      base: the output folder and the scan's name. Each file adds its ending to that.
      sources: the files or DICOM folders that the scan was read from, one for each channel.
    """

    base: epath.Path
    sources: tuple[epath.Path, ...]
    ledger: Ledger

    def path(self, ending: str) -> epath.Path:
        """The output with this ending, such as `.volumes.csv`."""
        return self.base.parent / (self.base.name + ending)

    def writing(self, ending: str) -> AbstractContextManager[epath.Path]:
        """Gives `path` to a block that writes it, unless that would lose someone's file."""
        return self.ledger.writing(self.path(ending), self.sources[0])

    def remove_earlier(self, ending: str) -> None:
        """Removes what `predict` wrote there before, unless it has been edited since."""
        path, source = self.path(ending), None if self.ledger.overwrite else self.sources[0]
        if self.ledger.wrote(path, source):
            path.unlink()


class OutputWriter(abc.ABC):
    """Writes a segmentation in one format.

    Attributes:
      ranks: 2 if it is for frames, and 3 if it is for volumes.
    """

    ranks: ClassVar[tuple[int, ...]] = (2, 3)
    needs_probabilities: ClassVar[bool] = False

    @abc.abstractmethod
    def endings(self, result: Segmentation) -> list[str]:
        """Of all files that `write` may make. Earlier ones go when their mask is replaced."""

    @abc.abstractmethod
    def write(self, result: Segmentation, destination: Destination) -> None:
        """Writes each file inside `destination.writing`."""
