"""Reading a run folder on the first host, for all of them.

Only that host writes the folder, and another's view of it may be out of date. Hosts that decided
from different views would wait for each other for ever.
"""

from collections.abc import Callable

import numpy as np
from flax import serialization
from jax.experimental.multihost_utils import broadcast_one_to_all
from pydantic import BaseModel

from raunet_jax.runtime.checkpoints import Checkpoint
from raunet_jax.runtime.hosts import host_count, on_first_host


def shared[M: BaseModel](schema: type[M], read: Callable[[], M | None]) -> M | None:
    """What `read` gives on the first host. Every host calls this."""
    fields = on_first_host(lambda: found.model_dump(mode="json") if (found := read()) else None)
    return schema.model_validate(fields) if fields else None


def shared_checkpoint(read: Callable[[], Checkpoint | None]) -> Checkpoint | None:
    """Like `shared`. The arrays travel as bytes, so that no bit changes on the way."""
    if host_count() == 1:
        return read()
    data = b""

    def serialise() -> int:
        nonlocal data
        if found := read():
            data = serialization.msgpack_serialize(found._asdict())
        return len(data)

    if not (size := on_first_host(serialise)):
        return None
    words = np.frombuffer(data.ljust(size + -size % 4, b"\0"), np.uint32)
    return Checkpoint(**serialization.msgpack_restore(broadcast_one_to_all(words).tobytes()[:size]))
