"""A stand-in for a bucket that several processes share."""

import os

import fsspec
from etils.epath import backend
from fsspec.implementations.local import LocalFileSystem


class CachingBucket(LocalFileSystem):
    """`gs://x` is the local `/x`. As with gcsfs, a listing is kept until this process writes, and
    says whether a file exists."""

    cachable = False

    def __init__(self):
        super().__init__(auto_mkdir=True)
        self.listings = {}

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).replace("gs://", "/"))

    def invalidate_cache(self, path=None):
        self.listings.clear()

    def ls(self, path, detail=False, **_):
        path = self._strip_protocol(path)
        if path not in self.listings:
            self.listings[path] = [f"{path}/{name}" for name in os.listdir(path)]
        return [self.info(each) for each in self.listings[path]] if detail else self.listings[path]

    def exists(self, path, **_):
        path = self._strip_protocol(path)
        known = self.listings.get(os.path.dirname(path))
        return os.path.exists(path) if known is None else path in known

    def open(self, path, mode="rb", **options):
        if "r" not in mode:
            self.invalidate_cache()
        return super().open(path, mode, **options)

    def rm(self, *args, **options):
        super().rm(*args, **options)
        self.invalidate_cache()


def mount_caching_bucket(patch):
    """Makes every `gs://` path one of a `CachingBucket`."""
    bucket, local = CachingBucket(), fsspec.filesystem("file")
    patch(
        backend.fsspec_backend, "_get_filesystem", lambda name: local if name == "file" else bucket
    )
