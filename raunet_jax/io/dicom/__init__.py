"""A folder of DICOM files as one volume.

Every slice, be it a file or one frame of a file, has its own position and rescale, and all go
through the same checks and ordering. SimpleITK's readers ignore those of a frame, give a series
its first slice's type, and drop the shear of a tilted gantry, so pydicom reads the headers.
"""

from raunet_jax.io.dicom.series import read_series

__all__ = ["read_series"]
