"""Our side of each row. See `harness.Side`."""

import functools
import itertools
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax
from etils import epath

from bench import sizes
from bench.sizes import Sizes
from raunet_jax import api, losses
from raunet_jax.config import load_config
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.sampling import read_batch, sample_stream
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.evaluation.measure import measure
from raunet_jax.models import RAUNet, ResUNet
from raunet_jax.ops.compiler import cache_compilations, fastest_precision, jit
from raunet_jax.runtime.devices import AXIS, DataParallel, to_host
from raunet_jax.runtime.progress import console
from raunet_jax.training.metrics_log import read_metrics
from raunet_jax.training.packing import device_batches
from raunet_jax.training.step import initial_state, make_step
from raunet_jax.workflows.check import check_data

console.quiet = True
_RAUNET = RAUNet(11, project=True, axis_name=AXIS), losses.cel_dice, 3
_RESUNET = ResUNet(6, sizes.PAPER_WIDTHS, 1, axis_name=AXIS), losses.cross_entropy, 1


def _steps(
    args: Namespace, task: tuple, size: int, source: Iterator, augment: Callable
) -> Iterator:
    (model, loss, channels), optimiser = task, optax.adam(1e-4)
    cache_compilations()
    images = np.zeros((1, *[32] * (2 if channels == 3 else 3), channels), np.float32)
    variables = to_host(jax.jit(model.init)(jax.random.key(0, impl="rbg"), images))
    devices, dtype = DataParallel("jit", size, onednn=True), fastest_precision()
    state = devices.replicate(initial_state(variables, optimiser, average=False))
    step = devices.compile(make_step(model, loss, optimiser, augment, dtype=dtype))
    yield
    while True:
        began, waited, metrics = time.perf_counter(), 0.0, None
        for _ in range(Sizes(args).steps):
            asked = time.perf_counter()
            batch = devices.shard({"signal": np.zeros(size, np.int32), **next(source)})
            waited += time.perf_counter() - asked
            before, (state, metrics) = metrics, step(state, batch)
            jax.block_until_ready(before)
        jax.block_until_ready(metrics)
        yield f"at most {waited / (time.perf_counter() - began):.0%} waiting on input"


def _bare_steps(args: Namespace, task: tuple, shape: tuple[int, ...]) -> Iterator:
    rng, weighted = np.random.default_rng(0), task is _RESUNET
    batch = dict.fromkeys(["seed", "index", "case", "signal"], np.zeros(shape[0], np.uint32))
    batch["image"] = rng.standard_normal((*shape, task[2]), np.float32)
    batch["labels"] = rng.integers(0, 6, shape, np.uint8)
    batch["weights"] = rng.random(shape, np.float32)

    def as_it_is(batch: Any) -> tuple:
        return batch["image"], batch["labels"], batch["weights"] if weighted else None

    on_device = itertools.repeat(DataParallel("jit", shape[0]).shard(batch))
    return (None for _ in _steps(args, task, shape[0], on_device, as_it_is))


def _pipeline(name: str, settings: list[str]) -> tuple[Any, Augmenter]:
    config = load_config(name, settings)
    data = check_data(config)
    classes, plan = data.dataset.classes, data.plan
    cases = prepare_cases(data.dataset.train, classes, plan, config.loss.entropy, data.cache)
    augment = Augmenter(config.augment, data.patch, plan.spacing or (1, 1))
    stream = sample_stream, cases, classes, config.patches, data.patch, augment.box, 0
    return functools.partial(*stream), augment


def _ct_pipeline(args: Namespace, *settings: str) -> tuple[Any, Augmenter]:
    layout = [f"data.root={args.folder}/ct", "data.split.validation=[]", "preprocess.spacing=null"]
    layout += ["data.images={group}/ct.nii.gz", "data.labels={group}/labels.nii.gz"]
    return _pipeline("resunet_renal", [*layout, f"patches.size={[*Sizes(args).patch]}", *settings])


def _batches(stream: Callable, augment: Augmenter, size: int) -> Iterator:
    return device_batches(stream, augment, size, DataParallel("jit", size), range(999))


def raunet_step(args: Namespace) -> Iterator:
    return _bare_steps(args, _RAUNET, (Sizes(args).frames, *Sizes(args).frame))


def resunet_step(args: Namespace) -> Iterator:
    return _bare_steps(args, _RESUNET, (Sizes(args).patches, *Sizes(args).patch))


def raunet_recipe(args: Namespace) -> Iterator:
    settings = [f"data.root={args.folder}/frames", "preprocess.size=null"]
    (stream, augment), size = _pipeline("raunet_cata7", settings), Sizes(args).frames
    return _steps(args, _RAUNET, size, _batches(stream, augment, size), augment)


def resunet_recipe(args: Namespace) -> Iterator:
    (stream, augment), size = _ct_pipeline(args), Sizes(args).patches
    return _steps(args, _RESUNET, size, _batches(stream, augment, size), augment)


def augment(args: Namespace) -> Iterator:
    stream, augmenter = _ct_pipeline(args, "loss.entropy=null")
    compiled, samples = jit(augmenter.__call__), stream()
    for step in itertools.count():
        yield
        jax.block_until_ready(compiled(read_batch(samples, 12, range(12), step)))


def _predict(args: Namespace, model: epath.PathLike, source: str, **options: bool) -> Iterator:
    opened = api.open_model(model)
    while True:
        yield
        opened.segment_files(args.folder / source, args.folder / "ours", **options)


def predict_ct(args: Namespace) -> Iterator:
    return _predict(args, args.folder / "ct_model", "ct/0/ct.nii.gz")


def predict_video(args: Namespace) -> Iterator:
    return _predict(args, args.folder / "video_model", "video.mp4", overlay=False)


def cataract(args: Namespace) -> Iterator:
    return _predict(args, args.cataract, "cataract.mp4", overlay=False)


def entropy(args: Namespace) -> Iterator:
    labels = np.load(args.folder / "kidneys.npz")["truth"]
    while True:
        yield
        multiscale_entropy(labels, 4).block_until_ready()


def scores(args: Namespace) -> Iterator:
    truth, prediction, spacing = np.load(args.folder / "kidneys.npz").values()
    classes = ClassTable(("background", "kidney", "tumour", "cyst"), ((0,), (1,), (2,), (3,)))
    yield
    while True:
        result = measure(truth, prediction, None, spacing, "", classes, ScoreSettings())
        yield f"kidney HD95 {result.surfaces['kidney'].hd95:.3f}"


def hippocampus(args: Namespace) -> Iterator:
    """The whole command, to its end."""
    yield
    run = args.folder / "hippocampus"
    command = [sys.executable, "-m", "raunet_jax.train", "--config", "hippocampus_quick"]
    command += ["--workdir", run, "--set", f"data.root={args.hippocampus}"]
    subprocess.run([*command, *["train.steps=2"] * args.small], check=True, capture_output=True)
    *_, (step, dice) = read_metrics(epath.Path(run))["validation/score"].items()
    yield sizes.outcome(dice, step)
