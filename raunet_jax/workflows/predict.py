"""A trained model as users hold it: from a path or an array to a mask."""

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field

import flax.linen as nn
import jax
import numpy as np
from etils import epath
from numpy.typing import ArrayLike

from raunet_jax import io
from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.config.predict_settings import Role
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import KINDS
from raunet_jax.data.discovery.find_inputs import Input, find_inputs
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.inference.job import Job
from raunet_jax.inference.outputs import OPTIONAL_OUTPUTS, flag, writers_of
from raunet_jax.inference.outputs.binary_masks import volume_endings
from raunet_jax.inference.outputs.dicom_objects import not_dicom
from raunet_jax.inference.outputs.output_folder import OutputFolder
from raunet_jax.inference.outputs.writer import OutputWriter
from raunet_jax.inference.predict_files import predict_files, read_scan
from raunet_jax.inference.predict_stream import predict_stream
from raunet_jax.inference.segment_video import SegmentedFrame, segment_video
from raunet_jax.inference.segmenter import Segmentation, Segmenter
from raunet_jax.inference.video_options import VideoOptions
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.io.paths import is_dicom, resolved, user_path
from raunet_jax.io.video_address import StreamAddress
from raunet_jax.io.video_range import ALL_FRAMES, FrameRange, Time
from raunet_jax.ops.compiler import cache_compilations
from raunet_jax.runs.loading import find_members, for_ensemble, load_networks, with_predict
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_folder import Which
from raunet_jax.runtime.backend import start_devices
from raunet_jax.runtime.hosts import gather, host_count, map_across_hosts
from raunet_jax.runtime.progress import console
from raunet_jax.training.signals import StopRequest


@dataclass(frozen=True)
class Model:
    """A trained model. `open_model` makes one."""

    segmenter: Segmenter
    patterns: PathPatterns
    _colours: Mapping[str, str]
    _digest: Callable[[], str]
    _settings: str = ""
    _roles: Mapping[str, Role] = field(default_factory=dict)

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
        start: Time | None = None,
        end: Time | None = None,
        every: int = 1,
        overlay: bool = True,
        min_area: float | None = None,
        live: bool | None = None,
        name: str | None = None,
        **outputs: bool,
    ) -> int:
        """Does what `predict` does, shared among the hosts, and returns the number of inputs.

        Args:
          source: a file, a DICOM folder, or a tree of folders. Or a stream: `"-"` for standard
            input, a FIFO, or a URL such as `rtsp://...`.
          output: the folder for the masks.
          overwrite: replace what is not an untouched output for the same content and model.
          start, end: of each video, in seconds or as `"H:MM:SS"`. A frame at `end` is left out.
          every: only the frames whose numbers are multiples of this.
          overlay: write each video again with its masks drawn on.
          min_area: the percentage of a frame that a class has to cover to be in view in the
            timeline. Unset: 0.05.
          live: drop the frames of a stream that cannot be segmented in time. Unset: for a URL,
            unless it is a recording on a web server.
          name: what a stream's outputs are called.
          outputs: what to write beside each mask, by the name of `predict`'s option, as in
            `planning=True` or `dicom_seg=True`.

        Raises:
          InputError: listing the inputs that failed, after all others are written.
        """
        writers, passed = self._writers(outputs), PassedOver()
        folder = OutputFolder(resolved(output), self._digest(), overwrite=overwrite)
        frames = FrameRange.of(start, end, every)
        video = VideoOptions(
            frames, overlay, VideoOptions.min_area if min_area is None else min_area
        )
        identity = self._digest() + self._settings
        job = Job(self.segmenter, folder, writers, self._colours, video, identity, self._roles)
        if address := self._stream_at(source, live, name):
            _segment_stream(job, address, address.name if name is None else name, live)
            return 1
        channels, series = self.segmenter.channels, self.classes.series
        inputs = find_inputs(
            source,
            self.patterns,
            channels,
            passed=passed,
            is_output=folder.is_output,
            series=series,
        )
        for line in passed.lines():
            console.print(line)
        if frames != ALL_FRAMES and all(each.kind != "video" for each in inputs):
            raise InputError(f"--start, --end and --every are for videos, and {source} has none.")
        refused = _without_dicom(inputs, outputs)
        admitted = [each for each in inputs if each not in refused]
        if not admitted:
            raise_problems(list(refused.values()))
        structures = volume_endings(self.classes) if outputs.get("per_structure") else []
        folder.admit(admitted, structures)
        gather(None)  # No host writes until all have listed the inputs.
        write = functools.partial(predict_files, job)
        if problems := [*refused.values(), *filter(None, map_across_hosts(write, admitted))]:
            done = f"Segmented {len(inputs) - len(problems)} of {len(inputs)} inputs into {output}"
            raise InputError("\n- ".join([f"{done}. These failed:", *problems]))
        return len(inputs)

    def segment_video(
        self,
        source: epath.PathLike,
        *,
        start: Time | None = None,
        end: Time | None = None,
        every: int = 1,
        live: bool | None = None,
        probabilities: bool = False,
    ) -> Generator[SegmentedFrame]:
        """Gives the frames of a video or a stream with their results, as they come. Writes nothing.

        Args:
          source: a video file, or a stream as for `segment_files`.
          start, end, every, live: as for `segment_files`.
          probabilities: give each class's probability too.

        Raises:
          InputError: after the last frame, if any of the video is missing or damaged.
        """
        self._check_takes_frames()
        frames, video = FrameRange.of(start, end, every), self._stream_at(source, live) or source
        return segment_video(self.segmenter, video, frames, live=live, probabilities=probabilities)

    def _stream_at(
        self, source: epath.PathLike, live: bool | None, name: str | None = None
    ) -> StreamAddress | None:
        if address := StreamAddress.of(source):
            self._check_takes_frames()
        elif live or name is not None:
            option = "--live" if live else "--name"
            raise InputError(f"{option} is for a pipe or a URL, and {source} is neither.")
        return address

    def _check_takes_frames(self) -> None:
        if self.segmenter.rank != 2:
            raise InputError("A video is made of frames, and this model segments volumes.")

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


def _without_dicom(inputs: Sequence[Input], outputs: Mapping[str, bool]) -> dict[Input, str]:
    """The inputs that are not DICOM though an output needs that, and what to tell of each."""
    needing = [name for name in outputs if outputs[name] and OPTIONAL_OUTPUTS[name].needs_dicom]
    options = " and ".join(map(flag, needing))
    others = [each for each in inputs if needing and not is_dicom(each.paths[0])]
    return {each: not_dicom(each.paths[0], options) for each in others}


def _segment_stream(job: Job, address: StreamAddress, name: str, live: bool | None) -> None:
    if host_count() > 1:
        raise InputError("A stream cannot be shared among hosts. Predict it on one.")
    if not name or name.startswith(".") or "/" in name:
        raise InputError(f"{name!r} cannot name a stream's outputs. Give --name a plain file name.")
    with StopRequest() as stop:
        was_live = predict_stream(job, address, name, live, lambda: bool(stop.number))
    # A live stream may have no other end, but a recording that is stopped is not done.
    if stop.number and not was_live:
        raise KeyboardInterrupt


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
    settings = "".join(spec.model_dump_json() for spec in specs)
    predictor = whole.predictor(*networks)
    predict = whole.predict
    return Model(predictor, whole.patterns, predict.colours, digest, settings, predict.roles)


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
