"""The mask as DICOM, for a PACS, a viewer or a planning system."""

import pkgutil
from typing import ClassVar

from raunet_jax.core.errors import InputError
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.overlay import class_colours
from raunet_jax.runtime.progress import console


def not_dicom(path: object, options: str) -> str:
    """Why the scan at `path` cannot have the outputs that these options ask for."""
    return (
        f"{path}: is not DICOM, so there is no patient, study or slice for {options} to refer to. "
        f"Predict the DICOM series that it was made from, or leave out {options}."
    )


class _DicomWriter(OutputWriter):
    """Every `predict` loads all writers, so pydicom is imported only when one of these writes."""

    ranks = (3,)
    ending: ClassVar[str]
    function: ClassVar[str]

    def endings(self, result: Segmentation) -> list[str]:
        return [self.ending]

    def write(self, result: Segmentation, destination: Destination) -> None:
        from raunet_jax.io.dicom.write_object import structures_of
        from raunet_jax.io.dicom.write_source import Source

        scan = destination.sources[0]
        if not result.geometry.dicom_slices:
            raise InputError(not_dicom(scan, f"a {self.ending}"))
        source, colours = (
            Source(result.geometry),
            class_colours(result.classes, destination.colours),
        )
        if source.missing:
            console.print(
                f"{scan} has no {' and no '.join(source.missing)}. Its {self.ending} lies in the "
                "right place, but a viewer or planning system may not link the two."
            )
        write = pkgutil.resolve_name(f"raunet_jax.io.dicom.{self.function}")
        with destination.writing(self.ending) as path:
            write(path, result.labels, source, structures_of(result.classes, colours))


class SegWriter(_DicomWriter):
    """A DICOM Segmentation."""

    ending, function = ".seg.dcm", "write_seg:write_seg"


class RtstructWriter(_DicomWriter):
    """An RT Structure Set."""

    ending, function = ".rtstruct.dcm", "write_rtstruct:write_rtstruct"
