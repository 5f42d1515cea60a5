"""Outputs for surgical planning: a Slicer segmentation, volumes, and a mesh of each structure."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
from etils import epath

from raunet_jax.classes import ClassTable
from raunet_jax.geometry import Geometry
from raunet_jax.inference.meshes import smooth_mesh
from raunet_jax.io.meshes import write_glb, write_stl
from raunet_jax.io.runs import tally
from raunet_jax.io.segmentation import write_segmentation
from raunet_jax.io.tables import write_csv
from raunet_jax.overlay import class_colours

_SLUG_BYTES = 60


def planning_paths(base: epath.Path, classes: ClassTable) -> list[epath.Path]:
    """All that `write_planning` may write: segmentation, volumes, GLB, and an STL per structure."""
    slugs: list[str] = []
    for number in classes.foreground:
        name = unicodedata.normalize("NFKC", classes.names[number]).casefold()
        words = "_".join(re.findall(r"\w+", name))
        slug = words.encode()[:_SLUG_BYTES].decode(errors="ignore") or "class"
        slugs.append(f"{slug}-{number}" if slug in slugs else slug)
    endings = ["seg.nrrd", "volumes.csv", "glb", *(f"{slug}.stl" for slug in slugs)]
    return [base.parent / f"{base.name}.{ending}" for ending in endings]


def write_planning(
    base: epath.Path,
    labels: np.ndarray,
    geometry: Geometry,
    classes: ClassTable,
    writing: Callable[[epath.Path], AbstractContextManager[object]],
) -> None:
    """Writes `planning_paths` for a volume of class numbers, each inside `writing(path)`.

    A structure without voxels has no mesh, and if none has any there is no GLB.
    """
    if geometry.affine is None or labels.shape != geometry.shape:
        raise ValueError(f"labels must be a volume on {geometry}, not of shape {labels.shape}.")
    segmentation, table, glb, *stls = planning_paths(base, classes)
    colours = class_colours(classes)
    with writing(segmentation):
        write_segmentation(segmentation, labels, geometry, classes, colours)

    voxels, _ = tally(labels)
    millilitres = abs(float(np.linalg.det(geometry.affine[:3, :3]))) / 1000
    rows = [
        (classes.names[n], voxels[n], round(voxels[n] * millilitres, 6)) for n in classes.foreground
    ]
    with writing(table):
        write_csv(table, [("class", "voxels", "millilitres"), *rows])

    structures = []
    for number, stl in zip(classes.foreground, stls, strict=True):
        if voxels[number]:
            mesh = smooth_mesh(labels == number, geometry)
            with writing(stl):
                write_stl(stl, mesh)
            structures.append((classes.names[number], colours[number], mesh))
    if structures:
        with writing(glb):
            write_glb(glb, structures)
