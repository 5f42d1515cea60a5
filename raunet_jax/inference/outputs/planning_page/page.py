"""Putting the page together."""

import functools
import gzip
import hashlib
import math
from collections.abc import Mapping, Sequence

import numpy as np
from etils import epath
from nibabel.affines import apply_affine
from plotly.offline import get_plotlyjs

from raunet_jax.config.predict_settings import Role
from raunet_jax.core.text import normal
from raunet_jax.inference.lesions import MOST_MEASURED, Lesion
from raunet_jax.inference.outputs.planning_page.slice_stack import Grid, channel_slices
from raunet_jax.inference.outputs.planning_page.surfaces import light_meshes
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.html_pages import as_base64, templates, write_page
from raunet_jax.io.mesh_files import Mesh
from raunet_jax.ops.run_lengths import tally
from raunet_jax.overlay import class_colours

_SCRIPTS = ("data.js", "slices.js", "model.js", "page.js")
_MOST_NUMBERED, _SPECK = 10, 0.05
"""So many lesions, of more than these millilitres, always have their numbers in the 3D view."""
_LEVELS = 2**13
"""A vertex is placed to one part in this many of its mesh's size."""


def write_planning_page(
    path: epath.PathLike,
    name: str,
    result: Segmentation,
    lesions: Sequence[Lesion],
    roles: Mapping[int, Role],
    chosen_colours: Mapping[str, str],
) -> None:
    """Writes one HTML file that requests nothing.

    Names go only into its HTML, which escapes them. Its scripts are given numbers and colours, and
    its security policy lets no other script run.
    """
    affine, classes, grid = result.geometry.affine, result.classes, Grid.around(result)
    assert affine is not None
    listed, labels = lesions[:MOST_MEASURED], grid.sample(result.labels, result.geometry, 0, 0)
    centres = grid.indices(apply_affine(affine, np.reshape([e.centre for e in listed], (-1, 3))))
    labels[*centres.T[::-1]] = [each.number for each in listed]  # A coarser grid can miss a speck.

    colours = [f"#{bytes(colour).hex()}" for colour in class_colours(classes, chosen_colours)]
    data = {
        "size": grid.size.tolist(),
        "steps": grid.steps.tolist(),
        "labels": _packed(labels.tobytes()),
        "channels": [
            list(map(as_base64, files))
            for files in channel_slices(result, grid, labels >= classes.foreground.start)
        ],
        "structures": [
            {"number": n, "role": roles[n], "colour": colours[n], **_packed_mesh(mesh, grid)}
            for n, mesh in light_meshes(result, roles).items()
        ],
        "lesions": centres.tolist(),
        "numbered": sum(each.millilitres > _SPECK for each in listed[:_MOST_NUMBERED]),
    }
    (voxels, _), voxel = tally(result.labels), abs(np.linalg.det(affine[:3, :3])) / 1000
    script, library, hashes = _scripts()
    write_page(
        path,
        __package__,
        title=normal(name),
        names=classes.names,
        colours=colours,
        roles=roles,
        millilitres={n: voxels[n] * voxel for n in classes.foreground if voxels[n]},
        lesions=listed,
        unlisted=len(lesions) - len(listed),
        spacing=sorted(result.geometry.spacing),
        channels=0 if result.image is None else result.image.shape[-1],
        isnan=math.isnan,
        data=data,
        script=script,
        library=library,
        hashes=hashes,
    )


def _packed_mesh(mesh: Mesh, grid: Grid) -> dict[str, object]:
    places = grid.places(mesh.vertices)
    low, step = places.min(0), np.ptp(places, axis=0).max() / _LEVELS
    return {
        "low": low.tolist(),
        "step": step,
        "vertices": _packed(np.rint((places - low) / step).T.astype("<u2").tobytes()),
        "faces": _packed(mesh.faces.T.astype("<u4").tobytes()),
    }


def _packed(data: bytes) -> str:
    return as_base64(gzip.compress(data, 6, mtime=0))


@functools.cache
def _scripts() -> tuple[str, str, list[str]]:
    """Our script, plotly.js packed to a third of its size, and the hashes that let both run."""
    ours = "\n".join(templates(__package__).get_template(name).render() for name in _SCRIPTS)
    both = ours.encode(), get_plotlyjs().encode()
    return ours, _packed(both[1]), [as_base64(hashlib.sha256(each).digest()) for each in both]
