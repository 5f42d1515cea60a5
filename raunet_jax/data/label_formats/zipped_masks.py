"""A zip with a DICOM series for each structure, as 3D-IRCADb's `MASKS_DICOM.zip`."""

import os

from etils import epath

from raunet_jax.data.label_formats.mask_file import MaskFile
from raunet_jax.data.label_formats.structure_masks import StructureMasks


def zipped_masks(path: epath.Path) -> StructureMasks | None:
    """Its structures, named by their folders; `None` unless it has several of one series each."""
    from raunet_jax.io.dicom.choice import series_at, series_path  # pydicom is slow to load.

    scans = series_at(path)
    folders = {os.path.basename(os.path.dirname(scan.first.path)): scan for scan in scans}
    if not len(scans) == len(folders) > 1:
        return None
    masks = ((name, MaskFile(series_path(path, folders[name]))) for name in sorted(folders))
    return StructureMasks(path, tuple(masks))
