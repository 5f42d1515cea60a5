"""The meshes of the 3D view, with few enough triangles to mail and to turn smoothly."""

import threading
from collections.abc import Mapping

import fast_simplification
import numpy as np
import trimesh
from nibabel.affines import apply_affine

from raunet_jax import io
from raunet_jax.config.predict_settings import Role
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.mesh_files import Mesh
from raunet_jax.metrics.voxel_faces import point_tree

_TRIANGLES = 120_000
_WEIGHTS: dict[Role, int] = {"lesion": 3, "vessel": 3, "kidney": 2, "other": 1}
_SIMPLIFIER = threading.Lock()
"""The library holds the mesh that it works on in a global variable."""


def light_meshes(result: Segmentation, roles: Mapping[int, Role]) -> dict[int, Mesh]:
    """`result.meshes`, reduced, and placed by the scan's own affine as its slices are."""
    own, by_slicer = result.geometry.affine, io.as_itk_places(result.geometry).affine
    assert own is not None
    assert by_slicer is not None
    move, meshes = own @ np.linalg.inv(by_slicer), {}
    # By the root, so that a large organ does not take the triangles that a thin vessel needs.
    claims = {n: _WEIGHTS[roles[n]] * len(mesh.faces) ** 0.5 for n, mesh in result.meshes.items()}
    lesions = [mesh.vertices for n, mesh in result.meshes.items() if roles[n] == "lesion"]
    for number, (vertices, faces) in result.meshes.items():
        share = round(_TRIANGLES * claims[number] / sum(claims.values()))
        if len(faces) > share:
            with _SIMPLIFIER:
                vertices, faces = fast_simplification.simplify(vertices, faces, target_count=share)
        if lesions and roles[number] in ("kidney", "other"):
            depth = 0.5 + max(result.geometry.spacing) / 2
            vertices = _tucked_under(Mesh(vertices, faces), np.vstack(lesions), depth)
        meshes[number] = Mesh(apply_affine(move, vertices), faces)
    return meshes


def _tucked_under(organ: Mesh, lesions: np.ndarray, depth: float) -> np.ndarray:
    """The organ's vertices, with those that lie on a lesion moved just into it.

    Two surfaces in one place would be drawn in blotches of both colours.
    """
    near = np.isfinite(point_tree(lesions).query(organ.vertices, distance_upper_bound=depth)[0])
    normals = trimesh.Trimesh(*organ, process=False).vertex_normals
    return organ.vertices + depth * near[:, None] * normals
