"""What a run or a bundle knows of the cases that it has seen."""

import dataclasses
from collections.abc import Sequence

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.data.content import case_checksum, labels_hash
from raunet_jax.data.dataset import list_source
from raunet_jax.data.sources.listing import FileCase
from raunet_jax.evaluation.known_cases import KnownCases, repeated, roles
from raunet_jax.evaluation.scores import Seen
from raunet_jax.runs.bundle import is_bundle
from raunet_jax.runs.loading import find_weights
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.threads import map_cases


def known_cases(
    model: epath.PathLike, spec: ModelSpec, lone_truths: Sequence[epath.Path]
) -> KnownCases | None:
    """None for a bundle that was converted, or is of format 1.

    Args:
      lone_truths: those that will have to be recognised without their images.
    """
    known = spec.known
    if lone_truths and not known.images and not is_bundle(model):
        labels = _recovered_labels(find_weights(model).record, lone_truths)
        return dataclasses.replace(known, labels=labels)
    return known if known.images or known.checksums else None


def _recovered_labels(
    record: RunRecord, truths: Sequence[epath.Path]
) -> dict[str | None, Seen] | None:
    """A run of format 1 has no hashes of labels, but its data may still be where it was.

    Only the cases whose labels may have been copied to `truths`, by the files' sizes, are read.
    """
    data, sizes = record.config.data, {path.stat().length for path in truths}

    def hash_of(case: FileCase) -> str | None:
        scan, labels = case.read(record.classes)
        if case_checksum(scan, labels) != record.checksums[case.name]:
            raise InputError(f"{case.name} has changed.")
        return labels_hash(labels, scan.geometry)

    if not data.root:
        return None
    try:
        listed = list_source(epath.Path(data.root), data).cases
        cases = {case.name: case for case in listed if isinstance(case, FileCase)}
        if not cases.keys() >= record.checksums.keys():
            return None
        hashes = []
        for side in ("train", "validation"):
            own = (cases[name] for name in record.split[side])
            alike = [case for case in own if case.labels.path.stat().length in sizes]
            hashes.append([*filter(None, map_cases(hash_of, alike, "Reading the run's cases"))])
    except (InputError, OSError):
        return None
    return roles(hashes[0], hashes[1], repeated(hashes[0] + hashes[1]))
