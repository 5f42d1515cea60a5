"""NRRD and MetaImage, through SimpleITK, which this module imports."""

from pathlib import Path

import nrrd
import numpy as np
import SimpleITK as sitk

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import LPS_TO_RAS, Geometry, Scan
from raunet_jax.io.checks import compact_dtype, not_one_scan, volume_shape
from raunet_jax.io.length_units import in_millimetres


class ItkFile:
    """A file whose header has been read and found safe, and whose voxels have not.

    Attributes:
      geometry: the grid; a 2D file is a volume of one slice.
      fields: the header's keys and values.
    """

    def __init__(self, file: Path, name: str, image_io: str) -> None:
        self.name = name
        self._reader = reader = sitk.ImageFileReader()
        reader.SetImageIO(image_io)
        reader.SetFileName(str(file))
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:
            if "number of domain axes" in str(error):
                raise not_one_scan(name, "more axes than its space has") from error
            raise
        self.channels: int = reader.GetNumberOfComponents()
        self.fields: dict[str, str] = {
            key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()
        }
        shape = volume_shape(name, reader.GetSize(), self.channels)
        self.geometry = Geometry(shape, in_millimetres(self._affine(), file, name))

    def read(self) -> Scan:
        """Decodes the voxels."""
        try:
            array = sitk.GetArrayFromImage(self._reader.Execute())
        except RuntimeError as error:
            if "bzip2 encoding not available" not in str(error):
                raise
            if self.channels > 1:
                raise InputError(
                    f"{self.name}: has channels and bzip2 encoding. Save it with gzip."
                ) from error
            array, _ = nrrd.read(self._reader.GetFileName(), index_order="C")
        array = array.reshape(*self.geometry.shape[::-1], self.channels).transpose(2, 1, 0, 3)
        return Scan(array.astype(compact_dtype(self.name, array.dtype), copy=False), self.geometry)

    def _affine(self) -> np.ndarray:
        reader = self._reader
        axes = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
        rank = min(len(axes), 3)
        affine = np.eye(4)
        affine[:rank, :rank] = axes[:rank, :rank]
        affine[:rank, 3] = reader.GetOrigin()[:rank]
        return LPS_TO_RAS @ affine
