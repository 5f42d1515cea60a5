"""Reading what `torch.save` wrote, without PyTorch and without running anything that it names.

The file is a zip archive: a pickle, and the bytes of each tensor beside it. A pickle runs code by
naming functions. Here no name is ever imported: each gets a stand-in that only builds data.
"""

import contextlib
import pickle
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import decoding
from raunet_jax.io.staging import local_input

_FLOATS = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8"}
_PACKAGES = ("torch", "numpy", "pathlib")
_PLAIN = ("set", "frozenset", "bytes", "bytearray", "slice", "range", "complex", "encode")
"""With `_PACKAGES`, what a training log or a list of arguments may hold. None of it is needed."""


@dataclass(frozen=True)
class StoredTensor:
    """A tensor of a checkpoint that is still open. `read` gives it as float32."""

    read: Callable[[], np.ndarray]


@contextlib.contextmanager
def open_checkpoint(path: epath.Path) -> Iterator[Any]:
    """Its dicts, lists, numbers and texts, with a `StoredTensor` for each tensor.

    Raises:
      InputError: if it is damaged, or names code that a checkpoint has no use for.
    """
    with contextlib.ExitStack() as stack:
        with decoding(str(path)):
            archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(local_input(path))))
            content = _DataOnly(archive, path).load()
        yield content


class _DataOnly(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, path: epath.Path) -> None:
        self._archive, self._path = archive, path
        self._folder = archive.namelist()[0].partition("/")[0]
        super().__init__(archive.open(f"{self._folder}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        """A new stand-in each time, since a pickle can set attributes on what it is given."""
        if (module, name) == ("collections", "OrderedDict"):
            return type(name, (dict,), {})
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *parts: StoredTensor(lambda: self._tensor(*parts[:4]))
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        is_plain = module in ("builtins", "__builtin__", "_codecs") and name in _PLAIN
        if is_plain or module.partition(".")[0] in _PACKAGES:
            return type(name, (), dict.fromkeys(("__init__", "__setstate__"), lambda *_: None))
        raise InputError(
            f"{self._path}: names the code {module}.{name}, which is no tensor and is never run "
            "here. If you trust the file, load it in PyTorch and save it again without that entry."
        )

    def persistent_load(self, storage: Any) -> Any:
        return storage

    def _tensor(self, storage: tuple, offset: int, shape: tuple, strides: tuple) -> np.ndarray:
        with decoding(str(self._path)):
            _, kind, key, *_ = storage
            if kind.__name__ not in _FLOATS:
                raise InputError(
                    f"{self._path}: has weights in a {kind.__name__}. Save them as float32."
                )
            data = self._archive.read(f"{self._folder}/data/{key}")
            dtype = np.dtype(_FLOATS[kind.__name__])
            start, *steps = (dtype.itemsize * n for n in (offset, *strides))
            # NumPy refuses a view that reaches outside its buffer.
            view = np.ndarray(shape, dtype, data, start, steps)
            if view.nbytes > len(data):
                raise ValueError("a tensor is larger than its bytes")
            return view.astype(np.float32)
