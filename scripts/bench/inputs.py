"""Synthetic files and briefly trained models, made once in the benchmark's folder."""

import functools
import importlib.metadata
import platform
from argparse import Namespace
from collections.abc import Callable, Iterator

import filelock
import jax
import nibabel
import numpy as np
from etils import epath
from PIL import Image

from bench import sizes
from bench.sizes import Sizes
from raunet_jax import api, io
from raunet_jax.config import load_config
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.phantoms import phantom
from raunet_jax.ops.compiler import fastest_precision
from raunet_jax.ops.resample import resample_nearest
from raunet_jax.ops.speeds import kind_of
from raunet_jax.runs.bundle import write_bundle
from raunet_jax.runs.loading import read_variables
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runtime.progress import console
from raunet_jax.runtime.threads import usable_cores
from raunet_jax.workflows.convert import convert

console.quiet = True


def _once(make: Callable[[Namespace], None]) -> Callable[[Namespace], Iterator]:
    @functools.wraps(make)
    def work(args: Namespace) -> Iterator:
        done = args.folder / f"{make.__name__}.done"
        with filelock.FileLock(f"{done}.lock"):
            if not done.exists():
                make(args)
                done.touch()
        yield from (None, None)

    return work


def describe(args: Namespace) -> Iterator:
    """Whether there is a GPU, and the machine in words."""
    names = ("jax", "torch", "monai", "scipy")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    kind = kind_of(jax.default_backend(), jax.devices()[0].device_kind)
    machine = f"{kind}, {usable_cores()} {platform.machine()} cores, {fastest_precision()}"
    yield None
    yield jax.default_backend() == "gpu", f"{machine}; {versions}"


@_once
def ct(args: Namespace) -> None:
    """A labelled CT: a phantom of half the size, enlarged, with noise of its own in each voxel."""
    shape = Sizes(args).ct
    scan, labels = phantom("renal", tuple(n // 2 for n in shape), 0)
    image, labels = (a.repeat(2, 0).repeat(2, 1).repeat(2, 2) for a in (scan.array[..., 0], labels))
    image = image.astype(np.int16) + np.random.default_rng(0).integers(-9, 9, shape, np.int16)
    grid = Geometry(shape, np.diag([*sizes.CT_SPACING, 1]))
    for name, array in {"ct": image, "labels": labels}.items():
        io.write_image(args.folder / f"ct/0/{name}.nii.gz", Scan(array[..., None], grid))


@_once
def frames(args: Namespace) -> None:
    """Labelled frames in the layout of `raunet_cata7`."""
    for i in range(8):
        scan, labels = phantom("instruments", Sizes(args).frame, i)
        io.write_image(args.folder / f"frames/train/images/{i}.png", scan)
        mask = Scan(20 * labels[..., None], scan.geometry)
        io.write_image(args.folder / f"frames/train/labels/{i}.png", mask)


@_once
def ct_model(args: Namespace) -> None:
    """A bundle that has learnt enough for its masks to be organs and not noise."""
    next(ct(args))
    settings = [
        "data={phantoms: {kind: renal, count: 4, shape: [64,64,48]}, split: {validation: []}}",
        f"model.widths={list(sizes.CT_WIDTHS)}",
        f"predict={{window: {list(Sizes(args).window)}, overlap: {sizes.OVERLAP}}}",
        *(
            "augment.spatial_share=0",
            "loss.entropy=null",
            f"train.steps={5 if args.small else 100}",
        ),
    ]
    api.train("demo_renal", args.folder / "ct_run", overrides=settings)
    record = RunFolder(args.folder / "ct_run").read_record()
    record.plan = record.plan.model_copy(update={"spacing": sizes.PLANNED_SPACING})
    variables = read_variables(args.folder / "ct_run")
    write_bundle(epath.Path(args.folder / "ct_model"), record.spec, variables)


@_once
def video_model(args: Namespace) -> None:
    """A video that pans over a phantom, and one briefly trained RAUNet in both frameworks."""
    import torch
    from safetensors.torch import save_file

    from bench import twins

    size = Sizes(args)
    picture = phantom("instruments", size.video, 0)[0].array
    with io.VideoWriter(args.folder / "video.mp4", 30) as video:
        for i in range(size.video_frames):
            video.write(np.roll(picture, 5 * i, 1))

    next(frames(args))
    settings = [f"data.root={args.folder}/frames", f"preprocess.size={[*size.frame]}"]
    settings += ["train.precision=fastest"]
    data = find_dataset((config := load_config("raunet_cata7", settings)).data)
    pairs = [case.read(data.classes) for case in data.train]
    images = torch.tensor(np.array([scan.array / 127.5 - 1 for scan, _ in pairs], np.float32))
    images, labels = images.movedim(-1, 1), torch.tensor(np.array([y for _, y in pairs])).long()
    torch.manual_seed(0)
    twin = twins.RAUNet(11)
    optimiser = torch.optim.Adam(twin.parameters(), 3e-3, fused=True)
    for _ in range(2 if args.small else 60):
        top, left = (int(torch.randint(n - 63, ())) for n in size.frame)
        crop = (..., slice(top, top + 64), slice(left, left + 64))
        optimiser.zero_grad()
        twins.cel_dice(twin(images[crop]), labels[crop]).backward()
        optimiser.step()
    save_file(twin.state_dict(), args.folder / "raunet.safetensors")
    convert(args.folder / "raunet.safetensors", config, args.folder / "video_model")


@_once
def cataract(args: Namespace) -> None:
    """The validation frames of a run as a video, and their labels."""
    data = find_dataset(RunFolder(args.cataract).read_record().config.data)
    size, masks = Sizes(args).video, []
    with io.VideoWriter(args.folder / "cataract.mp4", 30) as video:
        for case in data.validation[:90]:
            scan, labels = case.read(data.classes)
            video.write(np.asarray(Image.fromarray(scan.array).resize(size[::-1])))
            masks.append(resample_nearest(labels, size))
    np.save(args.folder / "cataract.npy", masks)


@_once
def kidneys(args: Namespace) -> None:
    """A label map, slices first as in KiTS, and a prediction that is off by a few voxels."""
    if args.kits:
        file = nibabel.load(args.kits)
        truth, spacing = np.asarray(file.dataobj).astype(np.uint8), file.header.get_zooms()
    else:
        shape = Sizes(args).kidneys
        truth, spacing = np.zeros(shape, np.uint8), (3.0, 0.8, 0.8)
        z, y, x = np.ogrid[*(slice(0, 1, n * 1j) for n in shape)]
        blobs = [(1, 0.33, 0.08), (1, 0.67, 0.08), (2, 0.28, 0.04), (3, 0.72, 0.02)]
        for label, centre, radius in blobs:
            truth[((z - 0.5) / 2.2) ** 2 + (y - 0.6) ** 2 + (x - centre) ** 2 < radius**2] = label
    prediction = np.roll(truth, (1, 2, -1), (0, 1, 2))
    np.savez(args.folder / "kidneys.npz", truth=truth, prediction=prediction, spacing=spacing)
