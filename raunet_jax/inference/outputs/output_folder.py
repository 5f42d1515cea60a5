"""Replacing an input's outputs together or not at all, without losing anyone's file."""

import contextlib
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.find_inputs import Input
from raunet_jax.inference.outputs.drafts import draft_folder, locked, move_together
from raunet_jax.inference.outputs.mask import MASK_ENDINGS
from raunet_jax.inference.outputs.old_ledger import OldLedger, same_mask
from raunet_jax.inference.outputs.receipts import (
    MAIN_ENDINGS,
    Receipt,
    ReceiptSearch,
    receipt_path,
)
from raunet_jax.inference.outputs.video_summary import FRAME_ENDING
from raunet_jax.inference.outputs.writer import Destination, file_digest, with_ending
from raunet_jax.io.paths import is_remote
from raunet_jax.runtime.progress import console

Possible = Callable[[epath.Path], Collection[str]]
"""Gives the endings that earlier outputs may have, from the path that they begin with."""

_SET_ASIDE = ".raunet_replaced"
_NOT_OURS = "was made or changed by something other than predict"


@dataclass
class _Earlier:
    """The endings of the files that are there already.

    Attributes:
      ours: untouched outputs, which are deleted.
      others: files that are in the way, and are set aside.
      kept: outputs of the same input and model that were edited and are in nobody's way, with
        the hashes that they had.
    """

    ours: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)


class OutputFolder:
    """Where one model's outputs go.

    Args:
      model: a hash of the model.
      overwrite: replace the outputs of other inputs and models, and set other files aside.
    """

    def __init__(self, path: epath.Path, model: str, *, overwrite: bool = False) -> None:
        self.path, self._model, self.overwrite = path, model, overwrite
        self._ledger, self._search = OldLedger(path), ReceiptSearch()
        self._sources: set[str] = set()
        self._changing = threading.Lock()

    def is_output(self, path: epath.Path) -> bool:
        """Whether `path` is an untouched output of `predict`, here or in any other folder."""
        return self._search.wrote(path) or self._ledger.wrote(path)

    def admit(self, inputs: Sequence[Input], structures: Collection[str] = ()) -> None:
        """Raises `InputError` for what can be refused before any input is read.

        Args:
          structures: the endings of the masks that each volume gets in a folder of its own name.
        """
        self._sources = {_real(path) for each in inputs for path in each.paths}
        by_name = {each.name: each for each in inputs}
        for each in inputs:
            base, ending = self.path / each.name, MAIN_ENDINGS[each.kind]
            self._check_no_input(main := with_ending(base, ending))
            folder, _, name = (each.name + ending).rpartition("/")
            owner = by_name.get(folder)
            is_frame = owner and owner.kind == "video" and FRAME_ENDING.fullmatch(f"/{name}")
            if owner and (is_frame or f"/{name}" in structures):
                part = "frame" if is_frame else "structure"
                raise InputError(
                    f"{each.paths[0]} and a {part} of {owner.paths[0]} would share the "
                    f"output {main}. Rename one, or predict them into separate folders."
                )
            if self.overwrite or not main.exists():
                continue
            receipt = Receipt.read(receipt_path(base, each.kind))
            if receipt and receipt.model != self._model:
                raise _refusal(main, "is the result of another model")
            if not (receipt or self._ledger):
                raise _refusal(main, _NOT_OURS)

    def check(self, each: Input, content: str, frames: str = "") -> None:
        """Raises now most of what `replacing` would raise after the work is done."""
        base = self.path / each.name
        with writing(base):
            if not self.overwrite and (receipt := Receipt.read(receipt_path(base, each.kind))):
                masks = dict.fromkeys(_masks(receipt.files), "")
                self._by_receipt(base, receipt, Receipt(content, self._model, masks, frames))

    def is_intact(self, each: Input) -> bool:
        """Whether an input has a receipt, and all of its files are as they were written."""
        base = self.path / each.name
        if not (receipt := Receipt.read(receipt_path(base, each.kind))):
            return False
        paths = _existing(base, list(receipt.files))
        return all(e in paths and file_digest(paths[e]) == d for e, d in receipt.files.items())

    def check_vacant(self, name: str, possible: Possible) -> None:
        """Raises now what `vacate` would raise."""
        if not self.overwrite and (paths := self._video_files(name, possible)):
            raise _refusal(next(iter(paths.values())), "a stream's outputs would take its place")

    def vacate(self, name: str, possible: Possible) -> None:
        """Makes room for the outputs of a stream. Those get no receipt, so nothing deletes them."""
        with locked(self.path):
            self.check_vacant(name, possible)
            if paths := self._video_files(name, possible):
                aside = self._new_aside()
                moves = [(path, with_ending(aside / name, e)) for e, path in paths.items()]
                move_together(moves)
                console.print(f"The earlier files of {self.path / name} are now in {aside}.")
            receipt_path(self.path / name, "video").unlink(missing_ok=True)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """`replacing` works inside this."""
        with contextlib.ExitStack() as stack:
            with writing(self.path):
                self._drafts = stack.enter_context(draft_folder(self.path))
            yield

    @contextlib.contextmanager
    def replacing(
        self,
        each: Input,
        content: str,
        possible: Possible,
        colours: Mapping[str, str],
        frames: str = "",
    ) -> Iterator[Destination]:
        """Gives a block a place to write, and then puts its files in the place of the earlier ones.

        Args:
          content: a hash of the input.
          possible: is asked after the block, if earlier outputs have no receipt.
          colours: see `Destination`.
          frames: see `Receipt`.
        """
        base, draft = self.path / each.name, self._drafts / uuid.uuid4().hex
        destination = Destination(draft / "new", each.paths, colours)
        try:
            with writing(base):
                draft.mkdir()
                yield destination
                base.parent.mkdir(parents=True, exist_ok=True)
                turn = contextlib.nullcontext() if is_remote(base) else self._changing
                with turn, locked(base.parent):
                    made = Receipt(content, self._model, destination.written(), frames)
                    self._replace(each, made, possible, destination)
        except InputError as error:
            raise InputError(str(error).replace(str(destination.base), str(base))) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _video_files(self, name: str, possible: Possible) -> dict[str, epath.Path]:
        return _existing(self.path / name, list(possible(self.path / name)))

    def _new_aside(self) -> epath.Path:
        return self.path / _SET_ASIDE / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{uuid.uuid4().hex[:6]}"

    def _replace(self, each: Input, made: Receipt, possible: Possible, draft: Destination) -> None:
        base, main, new = self.path / each.name, MAIN_ENDINGS[each.kind], made.files
        path, scratch = receipt_path(base, each.kind), draft.base.parent
        if receipt := Receipt.read(path):
            earlier = self._by_receipt(base, receipt, made)
        else:
            earlier = self._without_receipt(base, possible(base), draft)
        for ending in earlier.ours + earlier.others:
            self._check_no_input(with_ending(base, ending))
        replace(made, files=earlier.kept | new).write(scratch / "receipt")

        aside = self._new_aside()
        old = {e: with_ending(scratch / "old", e) for e in earlier.ours}
        old |= {e: with_ending(aside / each.name, e) for e in earlier.others}
        leaving = {e: (with_ending(base, e), target) for e, target in old.items()}
        coming = {e: (draft.path(e), with_ending(base, e)) for e in new}
        # Wherever this is killed, the files that are there are of one result, its receipt is with
        # them, and the main one is there only if all are.
        move_together(
            [leaving.pop(main)] if main in leaving else [],
            list(leaving.values()),
            [(path, scratch / "old receipt")] if path.exists() else [],
            [(scratch / "receipt", path)],
            [move for ending, move in coming.items() if ending != main],
            [coming[main]],
        )
        if not is_remote(base) and any(ending.startswith("/") for ending in old):
            with contextlib.suppress(OSError):  # It goes only if nothing is left in it.
                os.rmdir(base)
        if earlier.others:
            console.print(f"Files of {base} that predict cannot make again are now in {aside}.")

    def _by_receipt(self, base: epath.Path, receipt: Receipt, made: Receipt) -> _Earlier:
        earlier, new, other = _Earlier(), made.files, _difference(receipt, made)
        same = not other
        for ending, path in _existing(base, [*receipt.files, *new]).items():
            if not (same or self.overwrite) and ending in receipt.files:
                raise _refusal(path, f"is the result of {other}")
            if _holds(path, receipt.files.get(ending), new.get(ending)):
                earlier.ours.append(ending)
            elif same and ending not in new:
                earlier.kept[ending] = receipt.files[ending]
            elif self.overwrite:
                earlier.others.append(ending)
            else:
                raise _refusal(path, _NOT_OURS)
        return earlier

    def _without_receipt(
        self, base: epath.Path, possible: Collection[str], draft: Destination
    ) -> _Earlier:
        """An earlier release's outputs are of this input and model if their masks are the same."""
        earlier, new = _Earlier(), draft.written()
        paths = _existing(base, [*new, *possible])
        masks = _masks(paths)
        differing = [
            ending
            for ending in masks
            if not (self._ledger and ending in new and same_mask(paths[ending], draft.path(ending)))
        ]
        agreeing = set(masks) - set(differing)
        # With no mask to vouch for them, only files that equal the new ones are known to belong.
        strangers = differing if masks else [e for e in paths if not _holds(paths[e], new.get(e))]
        if strangers and not self.overwrite:
            old = self._ledger.wrote(path := paths[strangers[0]])
            raise _refusal(path, "is the result of another input or model" if old else _NOT_OURS)
        for ending, path in paths.items():
            if ending in agreeing or self._ledger.wrote(path) or _holds(path, new.get(ending)):
                earlier.ours.append(ending)
            elif self.overwrite and (ending in new or strangers):
                earlier.others.append(ending)
            elif ending in new:
                raise _refusal(path, _NOT_OURS)
        return earlier

    def _check_no_input(self, output: epath.Path) -> None:
        if _real(output) in self._sources:
            raise InputError(f"The output {output} is one of the inputs. Choose another --output.")


def _difference(old: Receipt, new: Receipt) -> str:
    """What `old` was made from, if that is not what `new` is made from."""
    if old.content != new.content:
        return "another input"
    if old.model != new.model:
        return "another model"
    if old.frames != new.frames:
        return f"other frames ({old.frames or 'the whole video'})"
    return ""


def _existing(base: epath.Path, endings: Sequence[str]) -> dict[str, epath.Path]:
    """The files that are there, by ending. A video's frames take one listing, not a look each."""
    listed = any(ending.startswith("/") for ending in endings) and base.is_dir()
    inside = {f"/{path.name}" for path in base.iterdir()} if listed else set()
    return {
        ending: with_ending(base, ending)
        for ending in dict.fromkeys(endings)
        if (ending in inside if ending.startswith("/") else with_ending(base, ending).exists())
    }


def _masks(endings: Collection[str]) -> list[str]:
    return [e for e in endings if e in MASK_ENDINGS.values() or FRAME_ENDING.fullmatch(e)]


def _holds(path: epath.Path, *digests: str | None) -> bool:
    """Whether a file has one of these hashes, or is empty, as a loss of power can leave it."""
    return not path.is_dir() and (file_digest(path) in digests or not path.stat().length)


def _real(path: epath.Path) -> str:
    return str(path) if is_remote(path) else os.path.realpath(path)


def _refusal(path: epath.Path, cause: str) -> InputError:
    return InputError(
        f"{path} exists, and {cause}. Choose another --output, or replace it with --overwrite."
    )


@contextlib.contextmanager
def writing(path: epath.Path) -> Iterator[None]:
    """Turns a failure of the disk into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error
