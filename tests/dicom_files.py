"""Small DICOM files of known content."""

import numpy as np
import pydicom
from pydicom import uid

PIXELS = np.random.default_rng(0).integers(0, 4000, (6, 40, 50), np.uint16)
CORNER = np.array([10, 20, -30])
AXIAL = [1, 0, 0, 0, 1, 0]
AFFINE = [[-0.75, 0, 0, -10], [0, -0.5, 0, -20], [0, 0, 2, -30], [0, 0, 0, 1]]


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
