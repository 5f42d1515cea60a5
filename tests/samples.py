"""Small synthetic data sets on disk, and configs that train on them in seconds."""

import json
import os

import flax.linen as nn
import jax
import numpy as np

from raunet_jax import io
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.phantoms import phantom
from raunet_jax.models.encoders.resnet import ResNet34

VALUES = np.array([0, 205, 420, 420, 420, 850], np.uint16)


def write_volumes(root, count=7):
    """CT of mixed shapes, one thinner than the patch, with the label values 205, 420 and 850."""
    for i in range(count):
        scan, labels = phantom("renal", (24 + i, 24, 16), i)
        depth = 6 if i == 1 else 16
        grid = Geometry((24 + i, 24, depth), np.diag([2, 2, 3, 1.0]))
        io.write_image(root / f"p{i}/ct.nii.gz", Scan(scan.array[:, :, :depth], grid))
        io.write_image(root / f"p{i}/seg.nii.gz", Scan(VALUES[labels][:, :, :depth, None], grid))
    return {
        "data": {
            "root": str(root),
            "images": "{group}/ct.nii.gz",
            "labels": "{group}/seg.nii.gz",
            "classes": {"background": 0, "kidney": 205, "vessel": 420, "mass": 850},
            "split": {"validation": ["p4", "p5", "p6"]},
        },
        "model": {"name": "resunet", "widths": [6, 8], "depth": 1},
        "patches": {"size": [12, 12, 9], "sampling": "classes"},
        "augment": {"mirror": [0], "intensity_share": 0},
        "loss": {"entropy": {"sigmas": [1, 2], "floor": 0.05}},
        "optimiser": {"learning_rate": 2e-2, "schedule": "constant"},
        "train": {"steps": 100, "batch_size": 4, "precision": "float32"},
    }


def write_frames(root):
    """Two videos whose frames share their names and differ in size, with masks of 0 and 255."""
    for video, shape in enumerate([(40, 64), (37, 51)]):
        for i in range(5 - 2 * video):
            scan, labels = phantom("instruments", shape, 5 * video + i)
            mask = Scan(np.uint8(255 * (labels > 0))[..., None], scan.geometry)
            io.write_image(root / f"v{video}/images/{i}.png", scan)
            io.write_image(root / f"v{video}/masks/{i}.png", mask)
    return {
        "data": {
            "root": str(root),
            "images": "{group}/images/{name}.png",
            "labels": "{group}/masks/{name}.png",
            "classes": {"background": 0, "instrument": 255},
            "split": {"validation": ["v1"]},
        },
        "model": {"name": "resunet", "widths": [6, 8], "depth": 1},
        "augment": {"mirror": [0, 1]},
        "optimiser": {"learning_rate": 2e-2, "schedule": "constant"},
        "train": {"steps": 100, "batch_size": 4, "precision": "float32"},
    }


def save_config(path, config):
    path.write_text(json.dumps(config))
    return path


def read_metrics(run):
    """One row a step: its training line, with its validation line if it has one."""
    rows = {}
    for line in (run / "metrics.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert rows.setdefault(row["step"], {}).keys() & row.keys() <= {"step", "time"}
        rows[row["step"]] |= row
    return list(rows.values())


def simplify_raunet(patch):
    """Unless RAUNET_FULL is set: two narrow stages, which have every kind of layer and compile
    quickly, and a ReLU with a rounded corner. Among a million activations, rounding puts one on the
    other side of a sharp corner now and then, which changes the gradient far more than rounding.
    """
    if "RAUNET_FULL" not in os.environ:
        patch(ResNet34, "widths", (8, 16))
        patch(ResNet34, "strides", (4, 8))
        patch(ResNet34, "depths", (1, 1))
        patch(nn, "relu", lambda x: jax.nn.squareplus(x, 1e-3))


def random_variables(model, *inputs):
    """No weight is 0 or 1, so that each one shows in the output."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.7, 1.3, leaf.shape).astype(np.float32)
        fan_in = np.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 50
        return rng.standard_normal(leaf.shape, np.float32) / np.float32(fan_in**0.5)

    return jax.tree.map_with_path(draw, jax.eval_shape(model.init, jax.random.key(0), *inputs))
