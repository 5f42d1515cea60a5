"""A trained model as users hold it: from a path or an array to a mask."""

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import flax.linen as nn
import jax
import numpy as np
from etils import epath
from numpy.typing import ArrayLike

from raunet_jax import io
from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import KINDS
from raunet_jax.data.discovery.find_inputs import find_inputs
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.inference.outputs import OPTIONAL_OUTPUTS, flag, writers_of
from raunet_jax.inference.outputs.output_folder import OutputFolder
from raunet_jax.inference.outputs.writer import OutputWriter
from raunet_jax.inference.predict_files import predict_files, read_scan
from raunet_jax.inference.segmenter import Segmentation, Segmenter
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.io.paths import resolved, user_path
from raunet_jax.ops.compiler import cache_compilations
from raunet_jax.runs.loading import find_members, for_ensemble, load_networks, with_predict
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_folder import Which
from raunet_jax.runtime.backend import start_devices
from raunet_jax.runtime.hosts import gather, map_across_hosts
from raunet_jax.runtime.progress import console


@dataclass(frozen=True)
class Model:
    """A trained model. `open_model` makes one."""

    segmenter: Segmenter
    patterns: PathPatterns
    _colours: Mapping[str, str]
    _digest: Callable[[], str]

    @property
    def classes(self) -> ClassTable:
        """The classes. `classes.names` is in the order of their numbers."""
        return self.segmenter.classes

    def segment(
        self,
        image: epath.PathLike | Sequence[epath.PathLike] | ArrayLike,
        *,
        affine: ArrayLike | None = None,
        probabilities: bool = False,
    ) -> Segmentation:
        """Segments one frame or volume.

        Args:
          image: a file, a DICOM folder, or one per channel. Or an array: a uint8 frame
            `[height, width, 3]` in RGB, or a volume `[i, j, k]` or `[i, j, k, channels]`.
          affine: for a volume that is an array, the 4x4 matrix from its indices to RAS millimetres.
          probabilities: give each class's probability too.
        """
        rank, channels = self.segmenter.rank, self.segmenter.channels
        parts: Sequence = image if isinstance(image, list | tuple) else [image]
        if not isinstance(parts[0], str | os.PathLike):
            scan = io.array_as_scan(np.asarray(image), affine, rank, channels)
        elif affine is None:
            paths = [user_path(part) for part in parts]
            scan = read_scan(paths, self.segmenter)
        else:
            raise InputError("affine is for arrays: a file has its own.")
        try:
            return self.segmenter(scan, probabilities=probabilities)
        except InputError as error:
            raise InputError(f"The image {error}") from error

    def segment_files(
        self,
        source: epath.PathLike,
        output: epath.PathLike,
        *,
        overwrite: bool = False,
        **outputs: bool,
    ) -> int:
        """Does what `predict` does, shared among the hosts, and returns the number of inputs.

        Args:
          source: a file, a DICOM folder, or a tree of folders.
          output: the folder for the masks.
          overwrite: replace what is not an untouched output for the same content and model.
          outputs: what to write beside each mask, by the name of `predict`'s option, as in
            `probabilities=True` or `planning=True`.

        Raises:
          InputError: listing the inputs that failed, after all others are written.
        """
        writers, passed = self._writers(outputs), PassedOver()
        folder = OutputFolder(resolved(output), self._digest(), overwrite=overwrite)
        channels = self.segmenter.channels
        inputs = find_inputs(
            source, self.patterns, channels, passed=passed, is_output=folder.is_output
        )
        for line in passed.lines():
            console.print(line)
        folder.admit(inputs)
        gather(None)  # No host writes until all have listed the inputs.
        write = functools.partial(
            predict_files, self.segmenter, folder=folder, writers=writers, colours=self._colours
        )
        if problems := [problem for problem in map_across_hosts(write, inputs) if problem]:
            done = f"Segmented {len(inputs) - len(problems)} of {len(inputs)} inputs into {output}"
            raise InputError("\n- ".join([f"{done}. These failed:", *problems]))
        return len(inputs)

    def _writers(self, outputs: dict[str, bool]) -> list[OutputWriter]:
        if unknown := sorted(outputs.keys() - OPTIONAL_OUTPUTS.keys()):
            raise TypeError(f"{unknown[0]} is no output; they are {', '.join(OPTIONAL_OUTPUTS)}")
        chosen, rank = [name for name, wanted in outputs.items() if wanted], self.segmenter.rank
        for name in chosen:
            for writer in writers_of([name]):
                if rank not in writer.ranks:
                    raise InputError(
                        f"{flag(name)} is for {KINDS[writer.ranks[0]]}s, and this model segments "
                        f"{KINDS[rank]}s."
                    )
        return writers_of(chosen)


def open_model(
    *folders: epath.PathLike,
    checkpoint: Which = "best",
    overrides: Sequence[str] = (),
    network: nn.Module | None = None,
) -> Model:
    """Opens a run, a cross-validation or a bundle, or several of the same classes as an ensemble.

    Args:
      checkpoint: of a run, the weights that validated `"best"`, or the `"last"`.
      overrides: settings of the `predict` section, such as `predict.mirror=true`.
      network: your own, if it was trained with one.
    """
    start_devices()
    cache_compilations()
    members, stored = zip(*(m for f in folders for m in find_members(f, checkpoint)), strict=True)
    specs = [_adjusted(spec, overrides) for spec in stored]
    tasks = [(spec.classes, spec.plan.rank, spec.plan.channels) for spec in specs]
    loaded = []
    for folder, spec, task in zip(members, specs, tasks, strict=True):
        if task != tasks[0]:
            raise InputError(
                f"{folders[0]} and {folder} cannot be averaged: their classes or inputs differ."
            )
        loaded.append(load_networks(folder, spec, checkpoint, network))
    digest = functools.cache(functools.partial(_model_digest, stored, loaded))
    whole, networks = for_ensemble(specs), itertools.chain(*loaded)
    return Model(whole.predictor(*networks), whole.patterns, whole.predict.colours, digest)


def _adjusted(stored: ModelSpec, overrides: Sequence[str]) -> ModelSpec:
    """Coarse to fine was validated on the stored windows, so on others it has to be asked for."""
    spec = stored.adjusted(overrides)
    if (spec.window, spec.predict.overlap) == (stored.window, stored.predict.overlap):
        return spec
    return with_predict(stored, coarse_to_fine=None).adjusted(overrides)


def _model_digest(specs: Sequence[ModelSpec], loaded: Sequence[Sequence[WindowedNetwork]]) -> str:
    """A hash of the weights, plans and classes. A run and its bundle have the same one."""
    digests = []
    for spec, networks in zip(specs, loaded, strict=True):
        plan = spec.plan.model_dump_json(exclude_defaults=True)
        task = ascii((plan, spec.classes.names, spec.classes.values)).encode()
        for network in networks:
            digest = hashlib.sha256(task)
            for weights in jax.device_get(jax.tree.leaves(network.forward)):
                digest.update(weights.tobytes())
            digests.append(digest.digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
