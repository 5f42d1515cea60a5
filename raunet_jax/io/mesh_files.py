"""Triangle meshes as STL and GLB, each in the coordinates that its readers assume."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from etils import epath

from raunet_jax.io.staging import local_output

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_RAS_TO_GLTF = np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]]) / 1000
_STL_HEADER = b"raunet_jax, millimetres. SPACE=LPS".ljust(80)


class Mesh(NamedTuple):
    """`vertices` `[n, 3]` in RAS millimetres, and `faces` `[m, 3]`, anticlockwise from outside."""

    vertices: np.ndarray
    faces: np.ndarray


def write_stl(path: epath.PathLike, mesh: Mesh) -> None:
    """Binary STL in LPS millimetres, which 3D Slicer assumes and also reads from the header."""
    import trimesh

    surface = trimesh.Trimesh(mesh.vertices @ _RAS_TO_LPS.T, mesh.faces, process=False)
    with local_output(path) as file:
        file.write_bytes(_STL_HEADER + trimesh.exchange.stl.export_stl(surface)[len(_STL_HEADER) :])


def is_own_stl(path: epath.Path) -> bool:
    """Whether a file has the header of `write_stl`, which an editor would replace."""
    with path.open("rb") as file:
        return file.read(len(_STL_HEADER)) == _STL_HEADER


def write_glb(path: epath.PathLike, structures: Sequence[tuple[str, np.ndarray, Mesh]]) -> None:
    """One node for each `(name, uint8 sRGB colour, mesh)`; there must be at least one.

    As glTF specifies, lengths are metres, +Y is up (superior), +Z is the front (anterior) and +X
    is the patient's left. The origin is the scan's.
    """
    import trimesh

    names = {name for name, _, _ in structures}
    roots = ("patient" + "_" * n for n in range(len(names) + 1))
    scene = trimesh.Scene(base_frame=next(root for root in roots if root not in names))
    for name, colour, mesh in structures:
        linear = np.where(colour > 10, ((colour / 255 + 0.055) / 1.055) ** 2.4, colour / 3294.6)
        material = trimesh.visual.material.PBRMaterial(
            name, baseColorFactor=[*linear, 1.0], metallicFactor=0.0, roughnessFactor=0.6
        )
        surface = trimesh.Trimesh(mesh.vertices @ _RAS_TO_GLTF.T, mesh.faces, process=False)
        surface.visual = trimesh.visual.TextureVisuals(material=material)
        scene.add_geometry(surface, node_name=name, geom_name=name)
    with local_output(path) as file:
        file.write_bytes(trimesh.exchange.gltf.export_glb(scene, include_normals=True))
