"""One volume, of any format."""

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.io.checks import check_affine, check_finite, decoding
from raunet_jax.io.nifti import read_nifti
from raunet_jax.io.paths import FRAMES, METAIMAGE, NIFTI, NRRD, suffix
from raunet_jax.io.staging import local_input


def read_volume(
    path: epath.PathLike, channels: int | None = None, series: int | str | None = None
) -> tuple[Scan, dict[str, str]]:
    """A volume, and the header fields of a NRRD or MetaImage file."""
    name, ending = str(path), suffix(path)
    fields: dict[str, str] = {}
    with decoding(name), local_input(path) as local:
        if local.is_dir():
            from raunet_jax.io.dicom import read_series

            scan = read_series(local, name)
        elif ending in NIFTI:
            scan = read_nifti(local, name, channels)
        elif ending in NRRD + METAIMAGE:
            from raunet_jax.io.itk import ItkFile

            file = ItkFile(local, name, "NrrdImageIO" if ending in NRRD else "MetaImageIO")
            scan, fields = file.read(), file.fields
        else:
            raise InputError(
                f"{name}: is not a frame or a volume. Give a folder of DICOM slices, or a file "
                f"that ends in one of {', '.join(NIFTI + NRRD + METAIMAGE + FRAMES)}."
            )
    assert scan.geometry.affine is not None
    check_affine(name, scan.geometry.affine)
    check_finite(name, scan.array)
    return scan, fields
