"""The peers' side of each row, with their best settings. See `harness.Side`."""

import importlib.util
import itertools
import json
import math
import os
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image
from safetensors import numpy as safe_numpy
from safetensors import torch as safe_torch
from scipy import fft
from torch.nn import functional

from bench import sizes, twins
from bench.sizes import Sizes

warnings.simplefilter("ignore")
torch.backends.cudnn.benchmark = True
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_HAS_BFLOAT16 = _DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()
_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def _tuned(model: torch.nn.Module, ndim: int) -> Callable[[torch.Tensor], torch.Tensor]:
    """Channels last, bfloat16 where the hardware has it, and on a GPU `torch.compile`."""
    model.to(_DEVICE, memory_format=_FORMATS[ndim])
    network = torch.compile(model) if _DEVICE == "cuda" else model

    def call(x: torch.Tensor) -> torch.Tensor:
        x = x.to(_DEVICE, non_blocking=True, memory_format=_FORMATS[ndim])
        with torch.autocast(_DEVICE, torch.bfloat16, enabled=_HAS_BFLOAT16):
            return network(x)

    return call


def _steps(args: Namespace, model: torch.nn.Module, source: Iterator[dict]) -> Iterator:
    frames = isinstance(model, twins.RAUNet)
    network = _tuned(model, 4 if frames else 5)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    loss_of = twins.cel_dice if frames else twins.entropy_weighted
    loss_of = torch.compile(loss_of) if args.gpu else loss_of
    while True:
        yield
        for batch in itertools.islice(source, Sizes(args).steps):
            on_device = {key: batch[key].to(_DEVICE, non_blocking=True) for key in batch}
            logits, labels = network(on_device["image"]), on_device["labels"][:, 0].long()
            loss = loss_of(logits, labels, *([] if frames else [on_device["weights"][:, 0]]))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()


def _random(size: int, channels: int, shape: tuple[int, ...]) -> Iterator[dict]:
    image, weights = torch.randn(size, channels, *shape), torch.rand(size, 1, *shape)
    batch = {"image": image, "labels": (6 * weights).byte(), "weights": weights}
    return itertools.repeat({key: each.to(_DEVICE) for key, each in batch.items()})


def _loader(args: Namespace, data: object, size: int) -> Iterator[dict]:
    from monai.data import DataLoader

    workers = len(os.sched_getaffinity(0)) - 1
    sampler = torch.utils.data.RandomSampler(data, replacement=True, num_samples=99999)
    return iter(
        DataLoader(
            data, workers, batch_size=size, sampler=sampler, pin_memory=args.gpu, prefetch_factor=1
        )
    )


def _patches(args: Namespace, count: int, *, weights: bool) -> object:
    """A cached data set whose one item gives `count` rotated patches, centred evenly on classes."""
    from monai import data, transforms

    patch, keys = Sizes(args).patch, ["image", "labels", *["weights"] * weights]
    box = [math.ceil(1.58 * n) for n in patch]  # It holds the patch at 30 degrees, as ours does.
    data.set_track_meta(False)
    steps = [
        transforms.LoadImaged(keys, ensure_channel_first=True),
        transforms.ScaleIntensityRanged("image", -100, 400, -2, 2, clip=True),
        transforms.CastToTyped("labels", torch.uint8),
        transforms.ClassesToIndicesd("labels", num_classes=6, max_samples_per_class=2000),
        transforms.RandCropByLabelClassesd(
            keys, "labels", box, None, 6, count, indices_key="labels_cls_indices"
        ),
        transforms.RandAffined(
            keys,
            patch,
            prob=1,
            rotate_range=[math.radians(30) / math.sqrt(3)] * 3,
            mode=["bilinear", "nearest", "bilinear"][: len(keys)],
            padding_mode="zeros",
            cache_grid=True,
        ),
        transforms.SelectItemsd(keys),
    ]
    labels = args.folder / "ct/0/labels.nii.gz"  # As weights too: their values cost the same.
    files = {"image": args.folder / "ct/0/ct.nii.gz"} | dict.fromkeys(keys[1:], labels)
    return data.CacheDataset([files], transforms.Compose(steps), copy_cache=False, progress=False)


def raunet_step(args: Namespace) -> Iterator:
    return _steps(args, twins.RAUNet(11), _random(Sizes(args).frames, 3, Sizes(args).frame))


def resunet_step(args: Namespace) -> Iterator:
    source = _random(Sizes(args).patches, 1, Sizes(args).patch)
    return _steps(args, twins.ResUNet(6, sizes.PAPER_WIDTHS), source)


def raunet_recipe(args: Namespace) -> Iterator:
    from monai import data, transforms

    data.set_track_meta(False)
    keys, (height, width) = ["image", "labels"], Sizes(args).frame
    items = [
        {
            "image": np.float32(Image.open(path)).transpose(2, 0, 1) / 58 - 2,
            "labels": np.array(Image.open(path.parents[1] / "labels" / path.name))[None] // 20,
        }
        for path in args.folder.glob("frames/train/images/*.png")
    ]
    move = {"rotate_range": math.radians(30), "translate_range": (height / 10, width / 10)}
    steps = [
        *(transforms.RandFlipd(keys, 0.5, axis) for axis in (0, 1)),
        transforms.RandAffined(
            keys, (height, width), 1, **move, mode=["bilinear", "nearest"], cache_grid=True
        ),
    ]
    source = _loader(args, data.Dataset(items, transforms.Compose(steps)), Sizes(args).frames)
    return _steps(args, twins.RAUNet(11), source)


def resunet_recipe(args: Namespace) -> Iterator:
    source = _loader(args, _patches(args, Sizes(args).patches, weights=True), 1)
    return _steps(args, twins.ResUNet(6, sizes.PAPER_WIDTHS), source)


def augment(args: Namespace) -> Iterator:
    data = _patches(args, 12, weights=False)
    while True:
        yield
        torch.utils.data.default_collate(data[0])


def predict_ct(args: Namespace) -> Iterator:
    from monai import inferers, transforms

    model, bundle = twins.ResUNet(6, sizes.CT_WIDTHS).eval(), args.folder / "ct_model"
    model.load_flax(safe_numpy.load_file(bundle / "weights.safetensors"))
    (scale,) = json.loads((bundle / "bundle.json").read_text())["plan"]["windows"]
    network, window = _tuned(model, 5), Sizes(args).window
    load = transforms.LoadImage(ensure_channel_first=True)
    prepare = transforms.Compose(
        [transforms.Orientation("RAS"), transforms.Spacing(sizes.PLANNED_SPACING)]
    )
    save = transforms.SaveImage(
        args.folder / "peer", output_dtype=np.uint8, resample=False, print_log=False
    )
    while True:
        yield
        with torch.inference_mode():
            scan = load(args.folder / "ct/0/ct.nii.gz").to(_DEVICE)
            image = prepare(scan.clamp_(scale["low"], scale["high"])).as_tensor()[None]
            logits = inferers.sliding_window_inference(
                (image - scale["mean"]) / scale["std"],
                window,
                2 if args.gpu else 1,
                network,
                sizes.OVERLAP,
                "gaussian",
            )
            # `Invertd` would be several times slower than this, and the scan is in RAS already.
            full = functional.interpolate(logits, scan.shape[1:], mode="trilinear")
            save(type(scan)(full.max(1).indices.byte().cpu(), meta=scan.meta))


def predict_video(args: Namespace) -> Iterator:
    model, folder = twins.RAUNet(11).eval(), args.folder / "peer"
    model.load_state_dict(safe_torch.load_file(args.folder / "raunet.safetensors"))
    network, size = _tuned(model, 4), Sizes(args).frame
    folder.mkdir(exist_ok=True)
    while True:
        yield
        with av.open(str(args.folder / "video.mp4")) as video, torch.inference_mode():
            video.streams.video[0].thread_type = "AUTO"
            for number, frame in enumerate(video.decode(video=0)):
                pixels = torch.from_numpy(frame.to_ndarray(format="rgb24")).to(_DEVICE)
                x = pixels[None].permute(0, 3, 1, 2).float()
                x = functional.interpolate(x, size, mode="bilinear", antialias=True)
                logits = network(x / 127.5 - 1)
                full = functional.interpolate(logits, pixels.shape[:2], mode="bilinear")
                mask = 20 * full.max(1).indices[0].byte().cpu().numpy()
                Image.fromarray(mask).save(folder / f"{number:06d}.png", compress_level=1)


def cataract(args: Namespace) -> Iterator:
    """SMP's FPN. Its weights are random, and noise is slow to compress, so it saves true masks."""
    import segmentation_models_pytorch as smp

    widths = {"decoder_pyramid_channels": 96, "decoder_segmentation_channels": 64}
    model = smp.FPN("tu-convnext_atto", encoder_weights=None, classes=17, **widths)
    network, masks = _tuned(model.eval(), 4), np.load(args.folder / "cataract.npy")
    (folder := args.folder / "peer").mkdir(exist_ok=True)
    while True:
        yield
        with av.open(str(args.folder / "cataract.mp4")) as video, torch.inference_mode():
            video.streams.video[0].thread_type = "AUTO"
            for number, frame in enumerate(video.decode(video=0)):
                x = torch.from_numpy(frame.to_ndarray(format="rgb24"))[None].permute(0, 3, 1, 2)
                x = functional.interpolate(x, (160, 288), mode="bilinear", antialias=True)
                logits = network(x / 127.5 - 1).float()
                full = functional.interpolate(logits, masks.shape[1:], mode="bilinear")
                full.max(1).indices.byte().cpu()
                Image.fromarray(masks[number]).save(folder / f"{number:06d}.png", compress_level=1)


def entropy(args: Namespace) -> Iterator:
    """Reflecting Gaussians are products after a DCT. A GPU uses CuPy, if it is installed."""
    labels, xp, library, options = np.load(args.folder / "kidneys.npz")["truth"], np, fft, {}
    if args.gpu and importlib.util.find_spec("cupy"):
        xp, library = map(importlib.import_module, ("cupy", "cupyx.scipy.fft"))
    else:
        options = {"workers": -1}
    squares = sum(xp.ix_(*[(np.pi * xp.arange(n, dtype="f") / n) ** 2 for n in labels.shape]))
    sigmas = [2.0**i for i in range(9)]

    def smoothed(spectrum: np.ndarray, sigma: float) -> np.ndarray:
        return spectrum * xp.exp(squares * (-(sigma**2) / 2))

    def level(spectra: list, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        gain = smoothed(1, sigma)
        p = [library.idctn(each * gain, overwrite_x=True, **options) for each in spectra]
        p = xp.maximum(xp.stack([1 - sum(p), *p]), 1e-12)
        return p, xp.log(p)

    yield
    while True:
        y = xp.asarray(labels)
        spectra = [library.dctn(m.astype("f"), **options) for c in (1, 2, 3) if (m := y == c).any()]
        total, (p, log_p) = 0, level(spectra, sigmas[0])
        for fine, coarse in itertools.pairwise(sigmas):
            q, log_q = level(spectra, coarse)
            total += smoothed(library.dctn((p * (log_p - log_q)).sum(0), **options), coarse - fine)
            p, log_p = q, log_q
        float(library.idctn(total, **options).max())
        yield "SciPy" if xp is np else "CuPy"


def scores(args: Namespace) -> Iterator:
    from monai import metrics

    truth, prediction, spacing = np.load(args.folder / "kidneys.npz").values()
    options = {"include_background": True, "spacing": spacing.tolist()}
    yield
    while True:
        pair = [
            torch.from_numpy(np.stack([y == c for c in (1, 2, 3)])[None])
            for y in (prediction, truth)
        ]
        metrics.compute_dice(*pair)
        hd95 = metrics.compute_hausdorff_distance(*pair, percentile=95, **options)
        metrics.compute_average_surface_distance(*pair, symmetric=True, **options)
        metrics.compute_surface_dice(*pair, [2] * 3, **options)
        yield f"kidney HD95 {hd95[0, 0]:.3f}"


def hippocampus(args: Namespace) -> Iterator:
    """SegResNet on a schedule of 1800 steps. It stops once it validates at the target."""
    yield
    from monai import data, losses, metrics, networks, transforms

    root, keys = Path(args.hippocampus), ["image", "labels"]
    split = json.loads((root / "splits_final.json").read_text())[0]
    read = [
        transforms.LoadImaged(keys, ensure_channel_first=True),
        transforms.NormalizeIntensityd("image"),
        transforms.ToTensord(keys, track_meta=False),
    ]
    crop = [
        transforms.SpatialPadd(keys, (32, 48, 32)),
        transforms.RandSpatialCropd(keys, (32, 48, 32)),
    ]

    def cached(side: str, more: list) -> object:
        files = [
            {"image": root / f"imagesTr/{name}.nii.gz", "labels": root / f"labelsTr/{name}.nii.gz"}
            for name in split[side]
        ]
        return data.CacheDataset(files, transforms.Compose(read + more), progress=False)

    training, validation = cached("train", crop), cached("val", [transforms.DivisiblePadd(keys, 8)])
    torch.manual_seed(0)
    model = networks.nets.SegResNet(3, 16, 1, 3, norm="batch", blocks_down=(1, 1, 2, 2))
    network, steps = _tuned(model, 5), 2 if args.small else 1800
    loss = losses.DiceCELoss(False, to_onehot_y=True, softmax=True, batch=True)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(step / steps / 0.05 + 0.02, (1 - step / steps) / 0.95)
    )
    sampler = torch.utils.data.RandomSampler(training, num_samples=2 * steps)
    for step, batch in enumerate(data.DataLoader(training, batch_size=2, sampler=sampler), 1):
        optimiser.zero_grad()
        loss(network(batch["image"]).float(), batch["labels"].to(_DEVICE)).backward()
        optimiser.step()
        schedule.step()
        if step == steps or (step >= 900 and step % 150 == 0):
            dice = metrics.DiceMetric(include_background=False, num_classes=3)
            model.eval()
            with torch.inference_mode():
                for case in validation:
                    predicted = network(case["image"][None]).argmax(1, keepdim=True).cpu()
                    dice(predicted, case["labels"][None])
            model.train()
            if (reached := float(dice.aggregate())) >= sizes.TARGET_DICE:
                break
    yield sizes.outcome(reached, step)
