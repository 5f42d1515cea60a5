"""Whose a DICOM series is."""

import contextlib

import pydicom
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import decoding
from raunet_jax.io.paths import is_clutter, suffix


def patient_id(folder: epath.Path) -> str:
    """The `PatientID` of the first DICOM file in `folder`, or `""`. No pixels are read."""
    for file in sorted(folder.iterdir()) if folder.is_dir() else ():
        if is_clutter(file) or suffix(file):
            continue
        # A damaged file is reported when its series is read.
        with contextlib.suppress(InputError), decoding(str(file)), file.open("rb") as stream:
            header = pydicom.dcmread(
                stream,
                stop_before_pixels=True,
                force=file.suffix.lower() == ".dcm",
                specific_tags=["PatientID"],
            )
            return str(header.get("PatientID") or "").strip()
    return ""
