"""A mask as a DICOM Segmentation, with a frame of bits for each structure on each slice.

That is the `BINARY` type. The newer label maps are smaller, but few viewers and PACS take them.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from etils import epath
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds
from skimage.color import rgb2xyz, xyz2lab

from raunet_jax.core.version import PRODUCT
from raunet_jax.io.dicom import write_object
from raunet_jax.io.dicom.slices import Slice, unit_normal
from raunet_jax.io.dicom.write_object import Structure, coded
from raunet_jax.io.dicom.write_source import Source, derived_uid, item
from raunet_jax.ops.run_lengths import tally

_DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}
"""What the frames are ordered by, and the functional group that holds it."""
_ONE_BIT = {
    "SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "PixelRepresentation": 0,
    "BitsAllocated": 1, "BitsStored": 1, "HighBit": 0,
}  # fmt: skip
_TO_D50 = np.array(
    [[1.04793, 0.02295, -0.05019], [0.02963, 0.99043, -0.01707], [-0.00924, 0.01506, 0.75187]]
)
"""Bradford's adaptation from the white of sRGB to that of DICOM's colours."""


@dataclass(frozen=True)
class _Frame:
    structure: Structure
    slice: Slice
    labels: np.ndarray


def write_seg(
    path: epath.PathLike, labels: np.ndarray, source: Source, structures: Sequence[Structure]
) -> None:
    """Writes class numbers `[columns, rows, planes]` as frames on the slices of `source`."""
    frames = _frames(labels, source, structures)
    bits = _packed(frames)
    layout = [(frame.structure.number, frame.slice.position.tolist()) for frame in frames]
    content = derived_uid(layout, bits).encode()
    dataset = write_object.new_object("SEG", uid.SegmentationStorage, source, structures, content)
    organisation = derived_uid("dimensions", dataset.SOPInstanceUID)
    own = item(
        ImageType=["DERIVED", "PRIMARY"],
        ContentLabel="RESEARCH",
        ContentDescription=write_object.RESEARCH_NOTE,
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=list(map(_segment, structures)),
        LossyImageCompression="01" if source.header.get("LossyImageCompression") == "01" else "00",
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organisation,
                DimensionIndexPointer=Tag(attribute),
                FunctionalGroupPointer=Tag(group),
            )
            for attribute, group in _DIMENSIONS.items()
        ],
        SharedFunctionalGroupsSequence=[_shared_groups(source.slices)],
        PerFrameFunctionalGroupsSequence=_frame_groups(frames, source),
        NumberOfFrames=len(frames),
        Columns=labels.shape[0],
        Rows=labels.shape[1],
        **_ONE_BIT,
    )
    dataset.update(own)
    if source.has_references:
        series, files = source.uid("SeriesInstanceUID"), source.file_references()
        dataset.ReferencedSeriesSequence = [
            item(SeriesInstanceUID=series, ReferencedInstanceSequence=files)
        ]
    dataset.add_new("PixelData", "OB", bits)
    write_object.save(path, dataset, uid.ExplicitVRLittleEndian)


def _frames(labels: np.ndarray, source: Source, structures: Sequence[Structure]) -> list[_Frame]:
    """Those that are not blank. An absent structure gets one, since some readers need a frame."""
    planes = [(each, plane, tally(plane)[0]) for each, plane in source.planes(labels)]
    used = [p for p in planes if any(p[2][structure.value] for structure in structures)] or planes
    return [
        _Frame(structure, each, plane)
        for structure in structures
        for each, plane, _ in [p for p in used if p[2][structure.value]] or used[:1]
    ]


def _packed(frames: Sequence[_Frame]) -> bytes:
    """A frame follows the last with no padding, so only eight together are sure to fill bytes."""
    return b"".join(
        np.packbits([f.labels == f.structure.value for f in eight], bitorder="little").tobytes()
        for eight in itertools.batched(frames, 8)
    )


def _segment(structure: Structure) -> Dataset:
    lab = xyz2lab(_TO_D50 @ rgb2xyz(np.array(structure.colour, np.uint8)), illuminant="D50")
    scaled = (lab + np.array([0, 128, 128])) / (100, 255, 255) * 0xFFFF
    return item(
        SegmentNumber=structure.number,
        SegmentLabel=structure.label,
        SegmentDescription=structure.description,
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=PRODUCT,
        SegmentationAlgorithmIdentificationSequence=write_object.algorithm(),
        SegmentedPropertyCategoryCodeSequence=coded(structure.coding.category),
        SegmentedPropertyTypeCodeSequence=write_object.coded_kind(structure.coding),
        AnatomicRegionSequence=write_object.coded_site(structure.coding),
        RecommendedDisplayCIELabValue=scaled.round().clip(0, 0xFFFF).astype(int).tolist(),
    )


def _shared_groups(slices: Sequence[Slice]) -> Dataset:
    axes = slices[0].axes
    spacing = np.linalg.norm(axes, axis=0)
    gaps = np.diff([each.position @ unit_normal(axes) for each in slices])
    is_even = len(gaps) > 0 and np.ptp(gaps) < 0.5 * gaps.min()
    step = gaps.mean() if is_even else min(gaps, default=abs(slices[0].thickness or 1))
    measures = item(
        PixelSpacing=_decimals(spacing[::-1]),
        SliceThickness=_decimals([step]),
        SpacingBetweenSlices=_decimals([step]) if is_even else None,
    )
    orientation = item(ImageOrientationPatient=_decimals((axes / spacing).T.flat))
    return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])


def _frame_groups(frames: Sequence[_Frame], source: Source) -> list[Dataset]:
    used = {frame.slice for frame in frames}
    ranks = {each: rank for rank, each in enumerate(filter(used.__contains__, source.slices), 1)}
    places = {each: _slice_groups(each, source) for each in ranks}
    groups = []
    for frame in frames:
        number = frame.structure.number
        own = item(
            FrameContentSequence=[item(DimensionIndexValues=[number, ranks[frame.slice]])],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
        )
        own.update(places[frame.slice])
        groups.append(own)
    return groups


def _slice_groups(each: Slice, source: Source) -> Dataset:
    groups = item(PlanePositionSequence=[item(ImagePositionPatient=_decimals(each.position))])
    if source.has_references:
        image = source.reference(each)
        image.SpatialLocationsPreserved = "YES"
        image.PurposeOfReferenceCodeSequence = coded(
            codes.DCM.SourceImageForImageProcessingOperation
        )
        how = coded(codes.cid7203.SegmentationImageDerivation)
        groups.DerivationImageSequence = [
            item(SourceImageSequence=[image], DerivationCodeSequence=how)
        ]
    return groups


def _decimals(numbers: Iterable[float]) -> list[str]:
    """DICOM allows 16 characters for each."""
    return [format_number_as_ds(float(number)) for number in numbers]
