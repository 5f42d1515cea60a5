"""Small DICOM files of known content."""

import numpy as np
import pydicom
import pytest
from pydicom import uid

PIXELS = np.random.default_rng(0).integers(0, 4000, (6, 40, 50), np.uint16)
CORNER = np.array([10, 20, -30])
AXIAL = [1, 0, 0, 0, 1, 0]
AFFINE = [[-0.75, 0, 0, -10], [0, -0.5, 0, -20], [0, 0, 2, -30], [0, 0, 0, 1]]
UNIQUE = ("StudyInstance", "SeriesInstance", "FrameOfReference")


def item(**tags):
    data = pydicom.Dataset()
    data.update(tags)
    return data


def write_file(path, pixels=None, syntax=uid.ExplicitVRLittleEndian, **tags):
    """A tag of None is left out."""
    data = item(SOPInstanceUID=uid.generate_uid())
    data.file_meta = pydicom.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    if pixels is not None:
        data.set_pixel_data(pixels, "MONOCHROME2", 16)
    tags = {"SOPClassUID": uid.CTImageStorage, "SeriesInstanceUID": "1.2.3"} | tags
    data.update({key: value for key, value in tags.items() if value is not None})
    data.save_as(path, enforce_file_format=True)


def write_classic(path, pixels, height=0, **changes):
    tags = {
        "ImagePositionPatient": np.add(CORNER, [0, 0, height]).tolist(),
        "ImageOrientationPatient": AXIAL,
        "PixelSpacing": [0.5, 0.75],
        "SliceThickness": 3,
        "RescaleIntercept": -1024,
        "RescaleSlope": 1,
    }
    write_file(path, pixels, **tags | changes)


def write_enhanced(path, order, slopes=None, orientation=AXIAL, own=None, **tags):
    """The slices of PIXELS in `order`, 2 mm apart. `own` has further groups for some frames."""
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.75], SliceThickness=3)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)],
    )
    frames = []
    for index in order:
        position = np.add(CORNER, [0, 0, 2 * index]).tolist()
        frame = item(PlanePositionSequence=[item(ImagePositionPatient=position)])
        if slopes:
            rescale = item(RescaleSlope=slopes[index], RescaleIntercept=index)
            frame.PixelValueTransformationSequence = [rescale]
        frame.update((own or {}).get(index, {}))
        frames.append(frame)
    groups = {
        "SOPClassUID": uid.EnhancedCTImageStorage,
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    write_file(path, PIXELS[list(order)], **groups | tags)


def write_scan(folder, volume, *, heights=None, orientation=AXIAL, prefix="IM", **tags):
    """A CT series of `volume[column, row, slice]`, with all that highdicom asks of a source.

    Returns its headers. Pixels are 0.75 by 0.5 mm, and slices 2 mm apart along their normal.
    """
    folder.mkdir(parents=True, exist_ok=True)
    normal = np.cross(orientation[:3], orientation[3:])
    heights = 2 * np.arange(volume.shape[2]) if heights is None else heights
    shared = {
        **dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"], ""),
        **dict.fromkeys(["StudyDate", "StudyTime", "ReferringPhysicianName"], ""),
        **{f"{key}UID": uid.generate_uid() for key in UNIQUE},
        "PatientID": "P1",
        "PatientName": "Doe^Jo",
        "Modality": "CT",
        "SeriesNumber": 2,
        "ImageOrientationPatient": np.round(orientation, 7).tolist(),
        "SliceThickness": 2,
        "RescaleIntercept": 0,
    }
    paths = [folder / f"{prefix}{n}" for n in range(len(heights))]
    for n, (path, height) in enumerate(zip(paths, heights, strict=True)):
        own = {"ImagePositionPatient": (CORNER + height * normal).round(4).tolist()}
        pixels = volume[:, :, n].T.astype(np.uint16)
        write_classic(path, pixels, **shared | own | {"InstanceNumber": n + 1} | tags)
    return [pydicom.dcmread(path) for path in paths]


def write_seg(path, sources, masks, kind="BINARY", *, title="Rater", **options):
    """A SEG by highdicom. `masks` has `[column, row, slice]` for each name."""
    hd = pytest.importorskip("highdicom")
    tissue = hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    descriptions = [
        hd.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL")
        for n, name in enumerate(masks, 1)
    ]
    pixels = np.stack([mask.T for mask in masks.values()], -1)
    uids = uid.generate_uid(), 300, uid.generate_uid(), 1
    made_by = "Maker", "Model", "1", "1"
    seg = hd.seg.Segmentation(
        sources, pixels, kind, descriptions, *uids, *made_by, series_description=title, **options
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    seg.save_as(path)


def write_contours(path, sources, regions, kind="CLOSED_PLANAR", *, refers=True, **tags):
    """An RTSTRUCT. `regions` has for each name its rings, as `(slice, [[column, row], ...])`."""
    first = sources[0]
    axes = np.reshape(first.ImageOrientationPatient, (2, 3)) * [[0.75], [0.5]]

    def contour(index, ring):
        points = np.array(sources[index].ImagePositionPatient) + np.array(ring) @ axes
        return item(
            ContourGeometricType=kind if len(ring) > 1 else "POINT",
            NumberOfContourPoints=len(ring),
            ContourData=points.round(3).ravel().tolist(),
        )

    frame = item(FrameOfReferenceUID=first.FrameOfReferenceUID)
    if refers:
        series = item(SeriesInstanceUID=first.SeriesInstanceUID)
        frame.RTReferencedStudySequence = [item(RTReferencedSeriesSequence=[series])]
    own = {
        "SOPClassUID": uid.RTStructureSetStorage,
        "Modality": "RTSTRUCT",
        "PatientID": first.PatientID,
        "SeriesInstanceUID": uid.generate_uid(),
        "SpecificCharacterSet": "ISO_IR 192",
        "ReferencedFrameOfReferenceSequence": [frame],
        "StructureSetROISequence": [
            item(ROINumber=n, ROIName=name) for n, name in enumerate(regions, 1)
        ],
        "ROIContourSequence": [
            item(ReferencedROINumber=n, ContourSequence=[contour(*ring) for ring in rings])
            for n, rings in enumerate(regions.values(), 1)
        ],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, **own | tags)


def square(start, stop):
    """The ring around the pixels from `start` up to `stop`, along both axes."""
    low, high = start - 0.5, stop - 0.5
    return [[low, low], [high, low], [high, high], [low, high]]
