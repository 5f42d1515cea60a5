"""3D Slicer segmentations: named segments in layers, often cropped to their extent."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.label_values import LabelValues
from raunet_jax.io.segments import Overlaps, check_ordered, expanded, paint
from raunet_jax.ops.run_lengths import remap


def is_segmentation(fields: Mapping[str, str]) -> bool:
    """Whether a NRRD header is one of Slicer's segmentations, whatever the file is called."""
    return any(re.match(r"Segment(\d+|ation)_", key) for key in fields)


def segment_values(
    scan: Scan, fields: Mapping[str, str], name: str, order: Sequence[str]
) -> LabelValues:
    """Flattens the layers. Segments may overlap only if `order` lists both; the later wins."""
    segments = [m[1] for key in fields if (m := re.fullmatch(r"Segment(\d+)_Name", key))]
    titles = {n: fields[f"Segment{n}_Name"] for n in sorted(segments, key=int)}
    order = expanded(order, titles.values())
    names = dict(enumerate(dict.fromkeys([*order, *titles.values()]), 1))
    code_of = {title: code for code, title in names.items()}
    layers = [{0: 0} for _ in range(scan.array.shape[-1])]
    for n, title in titles.items():
        # Before Slicer 4.11, every segment was a layer of its own, of zeros and ones.
        layer = int(fields.get(f"Segment{n}_Layer", n if len(layers) > 1 else 0))
        layers[layer][int(fields.get(f"Segment{n}_LabelValue", 1))] = code_of[title]

    codes = np.zeros_like(scan.array[..., 0], np.min_scalar_type(len(names)))
    overlaps = Overlaps()
    for index, table in enumerate(layers):
        try:
            upper = remap(scan.array[..., index], table, codes.dtype)
        except KeyError as error:
            raise InputError(
                f"{name}: no segment has the value {error} of layer {index}. Export it again."
            ) from None
        paint(codes, upper, names, overlaps)
    check_ordered(name, overlaps, order)
    return LabelValues(name, codes, scan.geometry, segments=names)


def uncrop(values: LabelValues, like: Geometry) -> LabelValues:
    """`values` padded to `like` if they lie on its lattice and within it; else as they are."""
    if values.codes.size == 1 and not values.codes.any():
        # Slicer saves an empty segmentation as one voxel, whose geometry means nothing.
        return dataclasses.replace(values, codes=np.zeros(like.shape, np.uint8), geometry=like)
    own, whole = values.geometry.canonical(), like.canonical()
    if own.affine is None or whole.affine is None or like.same_grid(own):
        return values
    offset = np.rint(np.linalg.solve(whole.affine, own.affine[:, 3])[:3]).astype(int)
    shift = np.eye(4)
    shift[:3, 3] = offset
    start, stop = (np.clip(ends, 0, whole.shape) for ends in (offset, offset + own.shape))
    inside = values.geometry.to_canonical(values.codes)[
        tuple(map(slice, start - offset, stop - offset))
    ]
    on_lattice = own.same_grid(Geometry(own.shape, whole.affine @ shift))
    if not on_lattice or np.count_nonzero(inside) < np.count_nonzero(values.codes):
        return values
    codes = np.zeros(whole.shape, inside.dtype, order="F")
    codes[tuple(map(slice, start, stop))] = inside
    return dataclasses.replace(values, codes=codes, geometry=whole)
