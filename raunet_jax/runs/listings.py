"""Seeing what other processes have written to a bucket."""

from etils import epath
from etils.epath.backend import fsspec_backend

from raunet_jax.io.paths import is_remote


def forget_listings(path: epath.Path) -> None:
    """Drops what the file system of `path` has cached. That of gcsfs keeps a listing for ever."""
    if is_remote(path):
        fsspec_backend.fs(path).invalidate_cache()
