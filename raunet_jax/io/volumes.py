"""One volume, of any format."""

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.io.checks import check_affine, check_finite, decoding
from raunet_jax.io.nifti import read_nifti
from raunet_jax.io.paths import (
    FRAMES,
    METAIMAGE,
    NIFTI,
    NRRD,
    ZIP,
    dicom_mark,
    is_dicom,
    is_part,
    kind,
    suffix,
    user_path,
)
from raunet_jax.io.staging import local_input


def read_volume(
    path: epath.PathLike,
    channels: int | None = None,
    series: int | str | None = None,
    *,
    is_labels: bool = False,
) -> tuple[Scan, dict[str, str]]:
    """A volume, and the header fields of a NRRD or MetaImage file.

    Args:
      is_labels: whether it is a mask, whose values must not be interpolated.
    """
    name, ending = str(path), suffix(path)
    fields: dict[str, str] = {}
    with decoding(name):
        if is_dicom(path):
            scan = _read_dicom(user_path(path), series, is_labels=is_labels)
        elif ending in NIFTI:
            with local_input(path) as local:
                scan = read_nifti(local, name, channels)
        elif ending in NRRD + METAIMAGE:
            from raunet_jax.io.itk import ItkFile

            with local_input(path) as local:
                file = ItkFile(local, name, "NrrdImageIO" if ending in NRRD else "MetaImageIO")
                scan, fields = file.read(), file.fields
        else:
            raise no_volume(name)
    assert scan.geometry.affine is not None
    check_affine(name, scan.geometry.affine)
    check_finite(name, scan.array)
    return scan, fields


def _read_dicom(path: epath.Path, series: int | str | None, *, is_labels: bool) -> Scan:
    if not is_part(path) and not path.is_dir():
        if not path.exists():
            raise FileNotFoundError(path)
        if suffix(path) != ZIP and not kind(path):
            raise no_volume(str(path))
    from raunet_jax.io.dicom.series import read_series

    return read_series(path, series, is_labels=is_labels)


def no_volume(name: str) -> InputError:
    """The refusal of a file that is of no format of volumes."""
    if mark := dicom_mark(name):
        what = "one slice, a picture or a report" if mark == "other" else f"labels ({mark})"
        return InputError(
            f"{name}: is DICOM, but holds {what} and no volume. Give the folder of the series."
        )
    return InputError(
        f"{name}: is not a frame or a volume. Give a folder or a zip of DICOM slices, or a file "
        f"that ends in one of {', '.join(NIFTI + NRRD + METAIMAGE + FRAMES)}."
    )
