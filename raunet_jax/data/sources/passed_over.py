"""The files of a folder that a command did not use, and why."""

from collections import defaultdict
from collections.abc import Iterable

from etils import epath


class PassedOver:
    """Filled in by whatever lists a folder, so that no file is left out without a word."""

    def __init__(self) -> None:
        self.files: dict[str, set[epath.Path]] = defaultdict(set)

    def add(self, reason: str, paths: Iterable[epath.Path]) -> None:
        """`reason` follows a number of files, as in "3 files that are masks"."""
        for path in paths:
            self.files[reason].add(path)

    def lines(self) -> list[str]:
        """A sentence for each reason, with its count and one of its files."""
        return [
            f"Passed over {len(paths)} file(s) {reason}, such as {min(paths)}"
            for reason, paths in self.files.items()
        ]
