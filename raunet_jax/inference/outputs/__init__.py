"""What `predict` can write for a scan. Each format has a file, with its writer.

To add one, subclass `writer.OutputWriter` in a new file, and list it in `OPTIONAL_OUTPUTS`. It is
then an option of `predict`, and a keyword of `Model.segment_files`.
"""

import pkgutil
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raunet_jax.inference.outputs.writer import OutputWriter


class Option:
    """An option's help, and the writers that it turns on, as `file:Class`.

    They are named and not imported, so that `--help` answers at once.

    Args:
      needs_dicom: the scan has to be DICOM, which is checked before it is segmented.
    """

    def __init__(self, description: str, *locations: str, needs_dicom: bool = False) -> None:
        self.description, self.locations, self.needs_dicom = description, locations, needs_dicom


OPTIONAL_OUTPUTS = {
    "probabilities": Option("write probability maps too", "probability_maps:ProbabilityWriter"),
    "planning": Option(
        "for volumes, also write a page for the surgeon, lesions' measures, meshes (GLB, STL) "
        "and a 3D Slicer file",
        "slicer_segmentation:SlicerWriter",
        "volume_table:VolumeTableWriter",
        "meshes:MeshWriter",
        "lesion_report:LesionReportWriter",
    ),
    "per_structure": Option(
        "also write a binary mask of each structure", "binary_masks:StructureMaskWriter"
    ),
    "dicom_seg": Option(
        "for DICOM scans, also write a DICOM Segmentation, for a PACS or a viewer",
        "dicom_objects:SegWriter",
        needs_dicom=True,
    ),
    "rtstruct": Option(
        "for DICOM scans, also write an RT Structure Set, for a planning system",
        "dicom_objects:RtstructWriter",
        needs_dicom=True,
    ),
}


def flag(option: str) -> str:
    """How `option` is written on the command line."""
    return "--" + option.replace("_", "-")


def writers_of(options: Iterable[str]) -> list["OutputWriter"]:
    """The writers that these options turn on."""
    locations = (location for name in options for location in OPTIONAL_OUTPUTS[name].locations)
    return [pkgutil.resolve_name(f"{__name__}.{location}")() for location in locations]
