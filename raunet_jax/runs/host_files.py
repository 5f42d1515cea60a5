"""Passing files between the first host and the others, which may not see its disk.

As in `map_across_hosts`, the hosts take the files in turn. Each names them by paths of its own.
"""

import base64
from collections.abc import Sequence

from etils import epath

from raunet_jax.io.staging import local_output
from raunet_jax.runtime.hosts import gather, host_count, host_index


def collect(paths: Sequence[epath.Path]) -> None:
    """Copies each host's files to the first. Every host calls this."""
    for number, path in enumerate(paths):
        _copy(path, number % host_count(), 0)


def deal_out(paths: Sequence[epath.Path]) -> None:
    """The reverse of `collect`."""
    for number, path in enumerate(paths):
        _copy(path, 0, number % host_count())


def _copy(path: epath.Path, sender: int, receiver: int) -> None:
    if sender == receiver:
        return
    data = path.read_bytes() if host_index() == sender else b""
    text = gather(base64.b64encode(data).decode())[sender]
    if host_index() == receiver:
        with local_output(path) as draft:
            draft.write_bytes(base64.b64decode(text))
