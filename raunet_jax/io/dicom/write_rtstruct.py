"""A mask as an RT Structure Set: the outlines of each structure on each slice."""

from collections.abc import Sequence

import numpy as np
from etils import epath
from pydicom import Dataset, uid

from raunet_jax.core.version import PRODUCT
from raunet_jax.io.dicom import write_object
from raunet_jax.io.dicom.slices import Slice
from raunet_jax.io.dicom.write_object import RESEARCH_NOTE, Structure, coded
from raunet_jax.io.dicom.write_outlines import outlines
from raunet_jax.io.dicom.write_source import Source, derived_uid, item
from raunet_jax.ops.run_lengths import tally

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
"""Detached Study Management. It is retired, but is what planning systems expect for a study."""


def write_rtstruct(
    path: epath.PathLike, labels: np.ndarray, source: Source, structures: Sequence[Structure]
) -> None:
    """Writes class numbers `[columns, rows, planes]` as contours on the slices of `source`."""
    contours: dict[int, list[Dataset]] = {each.value: [] for each in structures}
    for each, plane in source.planes(labels):
        for value in contours.keys() & tally(plane)[0].keys():
            contours[value] += [_contour(ring, each, source) for ring in outlines(plane == value)]
    points = [
        part for value, own in contours.items() for part in (value, *(c.ContourData for c in own))
    ]
    dataset = write_object.new_object(
        "RTSTRUCT", uid.RTStructureSetStorage, source, structures, derived_uid(*points).encode()
    )
    own = item(
        OperatorsName="",
        StructureSetLabel="RESEARCH AUTO",
        StructureSetName=PRODUCT,
        StructureSetDescription=RESEARCH_NOTE,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[_frame_of_reference(source)],
        StructureSetROISequence=[_roi(each, dataset.FrameOfReferenceUID) for each in structures],
        ROIContourSequence=[
            item(
                ReferencedROINumber=each.number,
                ROIDisplayColor=list(each.colour),
                ContourSequence=contours[each.value] or None,
            )
            for each in structures
        ],
        RTROIObservationsSequence=list(map(_observation, structures)),
    )
    dataset.update(own)
    # With explicit types, a contour could not be longer than 64 kB.
    write_object.save(path, dataset, uid.ImplicitVRLittleEndian)


def _contour(ring: np.ndarray, each: Slice, source: Source) -> Dataset:
    points = each.position + ring[:, ::-1] @ each.axes.T
    contour = item(
        ContourImageSequence=[source.reference(each)] if source.has_references else None,
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
    )
    # pydicom would make and check an object for each number, which takes many times as long. The
    # file does not store the type, so the same text is given to it as bytes.
    text = "\\".join(map(str, points.round(4).ravel().tolist()))
    contour.add_new("ContourData", "OB", (text + " " * (len(text) % 2)).encode())
    return contour


def _frame_of_reference(source: Source) -> Dataset:
    """Planning systems find the series by this list of all its slices."""
    frame = item(FrameOfReferenceUID=source.uid("FrameOfReferenceUID"))
    if source.has_references:
        series = item(
            SeriesInstanceUID=source.uid("SeriesInstanceUID"),
            ContourImageSequence=source.file_references(),
        )
        study = item(
            ReferencedSOPClassUID=_STUDY_CLASS,
            ReferencedSOPInstanceUID=source.uid("StudyInstanceUID"),
            RTReferencedSeriesSequence=[series],
        )
        frame.RTReferencedStudySequence = [study]
    return frame


def _roi(structure: Structure, frame_of_reference: str) -> Dataset:
    return item(
        ROINumber=structure.number,
        ReferencedFrameOfReferenceUID=frame_of_reference,
        ROIName=structure.label,
        ROIDescription=structure.description,
        ROIGenerationAlgorithm="AUTOMATIC",
        ROIGenerationDescription=RESEARCH_NOTE,
        ROIDerivationAlgorithmIdentificationSequence=write_object.algorithm(),
    )


def _observation(structure: Structure) -> Dataset:
    """A lesion gets no type: whether it is a target volume is for a physician to say."""
    coding = structure.coding
    return item(
        ObservationNumber=structure.number,
        ReferencedROINumber=structure.number,
        SegmentedPropertyCategoryCodeSequence=coded(coding.category),
        RTROIIdentificationCodeSequence=write_object.coded_kind(coding),
        AnatomicRegionSequence=write_object.coded_site(coding),
        RTROIInterpretedType="ORGAN" if coding.is_organ else "",
        ROIInterpreter="",
    )
