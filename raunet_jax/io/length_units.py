"""The units of a NRRD or MetaImage header. ITK ignores them, and assumes millimetres."""

import re
from pathlib import Path

import numpy as np

from raunet_jax.core.errors import InputError

_MILLIMETRES = {
    **dict.fromkeys(["?", "???", "unknown", "none", "pixel", "px", "voxel"], 1.0),
    **dict.fromkeys(["nm", "nanometer"], 1e-6),
    **dict.fromkeys(["um", "micron", "micrometer"], 1e-3),
    **dict.fromkeys(["mm", "millimeter"], 1.0),
    **dict.fromkeys(["cm", "centimeter"], 10.0),
    **dict.fromkeys(["m", "meter"], 1e3),
    **dict.fromkeys(
        [
            "in",
            "inch",
        ],
        25.4,
    ),
}
_UNIT_FIELD = re.compile(r"^(space ?units:|units:|distanceunits *=)(?!=)(.*)", re.M)
_HEADER_END = re.compile(rb"\n\r?\n|\nElementDataFile")


def in_millimetres(affine: np.ndarray, file: Path, name: str) -> np.ndarray:
    """`affine`, converted from the units that the file's header states, if it states any."""
    with file.open("rb") as stream:
        header = _HEADER_END.split(stream.read(2**20), maxsplit=1)[0]
    for key, text in _UNIT_FIELD.findall(header.decode("latin-1").lower()):
        units = re.findall(r'"([^"]*)"', text) or text.split()
        scales = [_millimetres(unit, name) for unit in units if unit]  # Channels have no unit.
        if len(set(scales)) == 1:
            return np.diag([scales[0]] * 3 + [1]) @ affine
        if scales:
            scaling = np.diag([*(*scales, 1)[:3], 1])
            return scaling @ affine if key.startswith("space") else affine @ scaling
    return affine


def _millimetres(unit: str, name: str) -> float:
    # Only the micro sign is not ASCII, in whichever encoding.
    plain = re.sub(r"[^ -~]+", "u", unit).replace("metre", "meter").strip()
    if scale := _MILLIMETRES.get(re.sub(r"(?<=\w{4})e?s$", "", plain)):
        return scale
    raise InputError(
        f"{name}: gives its lengths in {unit!r}, which is no known unit of length. "
        "Save it in mm, cm, m, um or nm."
    )
