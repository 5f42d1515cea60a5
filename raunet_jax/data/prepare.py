"""Preprocessed training cases on disk, from which patches are read without loading a scan."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from raunet_jax.config.loss_settings import EntropySettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.data.borders import cropped, picture_box
from raunet_jax.data.cache import entry_key
from raunet_jax.data.cache_space import Claim, check_space
from raunet_jax.data.case import Case
from raunet_jax.data.content import oriented_crcs
from raunet_jax.data.fingerprint import Fingerprint, cached_fingerprint
from raunet_jax.data.plan import Plan
from raunet_jax.data.preprocess import preprocess_image, preprocess_labels
from raunet_jax.data.stored_arrays import StoredArray, find, store
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.runtime.hosts import gather, map_across_hosts
from raunet_jax.runtime.threads import map_cases

_CENTRES = 2000
_ONE_MAP_AT_A_TIME = threading.Lock()  # Each fills the device by itself, and may need gigabytes.
_WEIGHT_SCALE = 1024  # Lifts the faint weights far from the foreground into float16's range.


@dataclass(frozen=True)
class PreparedCase:
    """A case in the cache, as `.npy` files.

    Attributes:
      files: `image` (float16), `labels` (uint8), `centres` (a row for each of `classes`) and
        perhaps `weights` (float16, on a common scale).
      classes: the classes that it holds.
      claim: keeps the files from being pruned.
    """

    name: str
    files: dict[str, StoredArray]
    classes: tuple[int, ...]
    claim: Claim | None = field(default=None, compare=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the preprocessed grid."""
        return self.files["labels"].shape

    def open(self, part: str) -> np.ndarray:
        """Maps one of `files`."""
        return self.files[part].open()

    def centres(self, number: int) -> np.ndarray:
        """Flat indices of pixels of one of `classes`, drawn at random."""
        return self.open("centres")[self.classes.index(number)]


def prepare_cases(
    cases: Sequence[Case],
    classes: ClassTable,
    plan: Plan,
    entropy: EntropySettings | None,
    cache: Path,
    fingerprints: Mapping[str, Fingerprint] | None = None,
) -> list[PreparedCase]:
    """Builds what the cache lacks. Each file appears whole or not at all, so a kill loses little.

    Hosts first build some cases each, which is all of the work if they have the cache in common.

    Args:
      fingerprints: of the cases, by name. They are looked up if they are not at hand.
    """
    known = fingerprints or {case.name: cached_fingerprint(case, classes, cache) for case in cases}
    recipe = Recipe(classes, plan, entropy, cache)
    sizes = recipe.sizes([known[case.name] for case in cases])
    built: dict[str, PreparedCase] = {}

    def attempt(case: Case) -> str | None:
        try:
            built[case.name] = replace(recipe.prepare(case, known[case.name]), claim=claim)
        except InputError as error:
            return f"{case.name}: {error}"
        return None

    faults: list[str | None] = []
    try:
        check_space(cache, sizes)
        claim = Claim(cache, sizes)
    except InputError as error:
        faults = [str(error)]
    _raise_on_all_hosts(faults)
    faults = map_across_hosts(lambda part: map_cases(attempt, part, "Preprocessing"), cases)
    raise_problems([fault for fault in faults if fault])
    others = [case for case in cases if case.name not in built]
    _raise_on_all_hosts(map_cases(attempt, others, "Opening the cache") if others else [])
    return [built[case.name] for case in cases]


def _raise_on_all_hosts(faults: Sequence[str | None]) -> None:
    every = gather([fault for fault in faults if fault])
    raise_problems(list(dict.fromkeys(fault for each in every for fault in each)))


@dataclass(frozen=True)
class Recipe:
    """How cases become files. Each file is named by just what it is made from, so runs share it."""

    classes: ClassTable
    plan: Plan
    entropy: EntropySettings | None
    cache: Path

    def sizes(self, fingerprints: Sequence[Fingerprint]) -> dict[Path, int]:
        """The files of these cases, with about their bytes, found without building them."""
        sizes: dict[Path, int] = {}
        for each in fingerprints:
            pixels = math.prod(self.plan.shape(each.shape, each.spacing))
            centres = np.count_nonzero(each.counts) * _CENTRES * _index_type(pixels).itemsize
            parts = {"image": 2 * self.plan.channels * pixels, "labels": pixels}
            parts |= {"centres": int(centres), "weights": 2 * pixels}
            sizes |= {path: parts[part] for part, path in self._paths(each).items()}
        return sizes

    def prepare(self, case: Case, fingerprint: Fingerprint) -> PreparedCase:
        """Finds the case's files, and builds those that are missing or damaged."""
        paths = self._paths(fingerprint)
        files = {part: found for part, path in paths.items() if (found := find(path))}
        if not files.keys() >= {"image", "labels"}:
            scan, labels = case.read(self.classes)
            if oriented_crcs(scan, labels) != fingerprint.oriented:
                raise InputError("has changed since it was checked. Run the command again.")
            if self.plan.crop_borders and (box := picture_box(scan.array)):
                scan, labels = cropped(scan, box), labels[box]
            if "image" not in files:
                files["image"] = store(paths["image"], preprocess_image(scan, self.plan))
            if "labels" not in files:
                labels = preprocess_labels(labels, scan, self.plan)
                files["labels"] = store(paths["labels"], labels)
        labels, count = files["labels"].open(), len(self.classes)
        if "centres" not in files:
            files["centres"] = store(paths["centres"], _centres(labels, count))
        if self.entropy and "weights" not in files:
            files["weights"] = store(paths["weights"], _weights(labels, count, self.entropy))
        present = labels.reshape(-1)[files["centres"].open()[:, 0]]
        return PreparedCase(case.name, files, tuple(present.tolist()))

    def _paths(self, case: Fingerprint) -> dict[str, Path]:
        grids: tuple = case.shape, self.plan.shape(case.shape, case.spacing)
        if steps := self.plan.nnunet:  # Its grid also depends on the pixels and on the file's axes.
            grids = steps, self.plan.spacing, case.spacing, case.oriented[0], case.stored_axes
        if self.plan.crop_borders and case.picture != case.shape:
            grids = *grids, "cropped", case.image_hash, case.oriented[0]
        scale = self.plan.schemes, self.plan.windows, self.plan.skip_padding
        labels = entry_key(case.labels_hash, case.oriented[1], grids)
        keys = {"image": entry_key(case.image_hash, case.oriented[0], grids, scale)}
        keys |= {"labels": labels, "centres": labels}
        if self.entropy:
            keys["weights"] = entry_key(labels, len(self.classes), self.entropy)
        return {part: self.cache / f"{key}.{part}.npy" for part, key in keys.items()}


def _weights(labels: np.ndarray, num_classes: int, settings: EntropySettings) -> np.ndarray:
    with _ONE_MAP_AT_A_TIME:
        weights = np.asarray(multiscale_entropy(labels, num_classes, sigmas=settings.sigmas))
    return ((weights + settings.floor) * (_WEIGHT_SCALE / (1 + settings.floor))).astype(np.float16)


def _index_type(pixels: int) -> np.dtype:
    return np.min_scalar_type(pixels - 1)


def _centres(labels: np.ndarray, num_classes: int) -> np.ndarray:
    rng, planes = np.random.default_rng(0), labels.reshape(len(labels), -1)
    counts = np.array([np.bincount(p, minlength=num_classes)[:num_classes] for p in planes])
    present = np.flatnonzero(counts.sum(0))
    centres = np.empty((len(present), _CENTRES), _index_type(labels.size))
    for row, c in enumerate(present):
        draws = rng.multinomial(_CENTRES, counts[:, c] / counts[:, c].sum())
        centres[row] = np.concatenate(
            [
                i * planes.shape[1] + rng.choice(np.flatnonzero(planes[i] == c), draws[i])
                for i in np.flatnonzero(draws)
            ]
        )
    return centres
