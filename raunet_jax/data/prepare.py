"""Preprocessed training cases on disk, from which patches are read without loading a scan."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raunet_jax.config.loss_settings import EntropySettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.data.cache import entry_key
from raunet_jax.data.case import Case
from raunet_jax.data.plan import Plan
from raunet_jax.data.preprocess import preprocess_image, preprocess_labels
from raunet_jax.data.stored_arrays import StoredArray, find, store
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.runtime.hosts import map_across_hosts
from raunet_jax.runtime.threads import map_cases

_CENTRES = 2000
_ONE_MAP_AT_A_TIME = threading.Lock()  # Each fills the device by itself, and may need gigabytes.
_WEIGHT_SCALE = 1024  # Lifts the faint weights far from the foreground into float16's range.


@dataclass(frozen=True)
class PreparedCase:
    """A case in the cache, as `.npy` files.

    Attributes:
      files: `image` (float16), `labels` (uint8), `centres` (for each class, flat indices of its
        pixels drawn at random, or -1) and perhaps `weights` (float16, on a common scale).
      classes: the classes that it holds.
    """

    name: str
    files: dict[str, StoredArray]
    classes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the preprocessed grid."""
        return self.files["labels"].shape

    def open(self, part: str) -> np.ndarray:
        """Maps one of `files`."""
        return self.files[part].open()

    def centres(self, number: int) -> np.ndarray:
        """Flat indices of pixels of one of `classes`, drawn at random."""
        return self.open("centres")[number]


def prepare_cases(
    cases: Sequence[Case],
    classes: ClassTable,
    plan: Plan,
    entropy: EntropySettings | None,
    cache: Path,
) -> list[PreparedCase]:
    """Builds what the cache lacks. Each file appears whole or not at all, so a kill loses little.

    Hosts first build some cases each, which is all of the work if they have the cache in common.
    """
    prepare = functools.partial(_prepare, classes=classes, plan=plan, entropy=entropy, cache=cache)

    built: dict[str, PreparedCase] = {}

    def attempt(case: Case) -> str | None:
        try:
            built[case.name] = prepare(case)
        except InputError as error:
            return f"{case.name}: {error}"
        return None

    faults = map_across_hosts(lambda part: map_cases(attempt, part, "Preprocessing"), cases)
    raise_problems([fault for fault in faults if fault])
    return map_cases(lambda case: built.get(case.name) or prepare(case), cases, "Opening the cache")


def _prepare(
    case: Case, classes: ClassTable, plan: Plan, entropy: EntropySettings | None, cache: Path
) -> PreparedCase:
    key = entry_key(case, classes, plan.model_dump())
    paths = {part: cache / f"{key}.{part}.npy" for part in ("image", "labels", "centres")}
    files = {part: found for part, path in paths.items() if (found := find(path))}
    if len(files) < len(paths):
        scan, labels = case.read(classes)
        labels = preprocess_labels(labels, scan.geometry, plan)
        files["image"] = store(paths["image"], preprocess_image(scan, plan))
        files["labels"] = store(paths["labels"], labels)
        files["centres"] = store(paths["centres"], _centres(labels, len(classes)))
    if entropy is not None:
        path = cache / f"{entry_key(case, classes, key, entropy)}.weights.npy"
        labels = files["labels"].open()
        files["weights"] = find(path) or store(path, _weights(labels, len(classes), entropy))
    (present,) = np.nonzero(files["centres"].open()[:, 0] >= 0)
    return PreparedCase(case.name, files, tuple(present.tolist()))


def _weights(labels: np.ndarray, num_classes: int, settings: EntropySettings) -> np.ndarray:
    with _ONE_MAP_AT_A_TIME:
        weights = np.asarray(multiscale_entropy(labels, num_classes, sigmas=settings.sigmas))
    return ((weights + settings.floor) * (_WEIGHT_SCALE / (1 + settings.floor))).astype(np.float16)


def _centres(labels: np.ndarray, num_classes: int) -> np.ndarray:
    rng, planes = np.random.default_rng(0), labels.reshape(len(labels), -1)
    counts = np.array([np.bincount(p, minlength=num_classes)[:num_classes] for p in planes])
    centres = np.full((num_classes, _CENTRES), -1, np.int32)
    for c in np.flatnonzero(counts.sum(0)):
        draws = rng.multinomial(_CENTRES, counts[:, c] / counts[:, c].sum())
        centres[c] = np.concatenate(
            [
                i * planes.shape[1] + rng.choice(np.flatnonzero(planes[i] == c), draws[i])
                for i in np.flatnonzero(draws)
            ]
        )
    return centres
