"""What the start of a DICOM file's header says: enough to sort an export into series."""

import functools
import io
import os
import zlib
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import IO, Literal

from etils import epath
from pydicom import charset, uid
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from raunet_jax.io.archives import open_zip
from raunet_jax.io.checks import decoding
from raunet_jax.io.dicom.image_file import sop_class
from raunet_jax.io.dicom.marks import HEAD, mark
from raunet_jax.io.dicom.patient import patient_key

Role = Literal["slice", "extra", "SEG", "RTSTRUCT", "other", "damaged"]
"""An extra is a picture that is no slice of a scan. Others have no pixels, as reports have not."""

_KEYS = (
    "SpecificCharacterSet", "ImageType", "SOPClassUID", "SOPInstanceUID", "StudyDate", "Modality",
    "SeriesDescription", "PatientName", "PatientID", "FrameTime", "FrameTimeVector",
    "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber",
    "ImagePositionPatient", "ImageOrientationPatient", "FrameOfReferenceUID", "NumberOfFrames",
    "Rows", "Columns",
)  # fmt: skip
_TAGS = {key: Tag(key) for key in _KEYS}
_LAST = int(_TAGS["Columns"])
_USUAL_HEAD, _LONGEST_HEAD = 2**14, 2**24
_EXTRA_TYPES = {"LOCALIZER", "SCOUT", "SCREEN SAVE", "REF_SURVIEW", "DOSE_INFO", "RESULTS"}
_EXTRA_MODALITIES = {"RTDOSE", "RTIMAGE", "SEG", "CR", "DX"}
_SCANS = (uid.CTImageStorage, uid.MRImageStorage, uid.PositronEmissionTomographyImageStorage)


@dataclass(frozen=True, slots=True)
class Entry:
    """One DICOM file. What its header does not say is empty.

    Attributes:
      path: for a file in a zip, that of the zip and then its own.
      archive: the zip that it is in.
      patient: the id; or if that is blank, a checksum of the name, since files are named by it.
      position, orientation: as they are written.
      size: columns, rows and frames.
      is_capture: whether it is a Secondary Capture, as screenshots and some converted scans are.
      checksum: of the file's first bytes, which reach into the pixels of most.
    """

    path: str
    archive: str
    role: Role
    patient: str = ""
    study: str = ""
    date: str = ""
    series: str = ""
    series_number: str = ""
    description: str = ""
    modality: str = ""
    frame_of_reference: str = ""
    instance: str = ""
    instance_number: str = ""
    image_type: str = ""
    position: str = ""
    orientation: str = ""
    size: tuple[int, int, int] = (0, 0, 1)
    is_capture: bool = False
    checksum: int = 0

    @property
    def is_labels(self) -> bool:
        """Whether it is a SEG or an RTSTRUCT."""
        return self.role in ("SEG", "RTSTRUCT")

    @property
    def is_volume(self) -> bool:
        """Whether it holds several slices."""
        return self.role == "slice" and self.size[2] > 1


def read_entry(path: str, archive: str, head: bytes, rest: IO[bytes]) -> Entry:
    """The entry of a DICOM file, of which `head` has been read."""
    head += rest.read(_USUAL_HEAD - len(head))
    found = mark(path, head)
    role: Role = found if found == "SEG" or found == "RTSTRUCT" else "damaged"
    blank = Entry(path, archive, role, checksum=zlib.crc32(head))
    entry, is_complete = _parsed(blank, head)
    # A failed copy is all zeros, which pydicom would read as millions of empty fields.
    is_blank = not entry.instance and not head[HEAD:].strip(b"\0")
    if not is_complete and not is_blank and len(head) == _USUAL_HEAD:
        is_deflated = uid.DeflatedExplicitVRLittleEndian.encode() in head
        entry, _ = _parsed(blank, head + rest.read(-1 if is_deflated else _LONGEST_HEAD))
    return entry


def opened(entries: Iterable[Entry]) -> Generator[tuple[Entry, str | IO[bytes]]]:
    """Each file as pydicom takes it. One in a zip or a bucket is read into memory, and so leaves
    no copy of a patient's data on the disk.
    """
    for archive, own in groupby(entries, lambda entry: entry.archive):
        if not archive:
            yield from ((entry, _source(entry.path)) for entry in own)
            continue
        with open_zip(archive) as files:
            for entry in own:
                with decoding(entry.path), files.open(entry.path[len(archive) + 1 :]) as stream:
                    content = stream.read()
                yield entry, io.BytesIO(content)


def _source(path: str) -> str | IO[bytes]:
    with decoding(path):
        return path if os.path.exists(path) else io.BytesIO(epath.Path(path).read_bytes())


def _parsed(blank: Entry, head: bytes) -> tuple[Entry, bool]:
    """The entry, and whether `head` was long enough for it."""
    beyond = []

    def is_beyond(tag: int, vr: str | None, length: int) -> bool:
        if not 0 < int(tag) <= _LAST:
            beyond.append(tag)
        return bool(beyond)

    try:
        tags: list[int] = list(_TAGS.values())
        header = read_partial(io.BytesIO(head), is_beyond, force=True, specific_tags=tags)
        # The bytes are decoded here, since pydicom's checks of each value would take most time.
        raw = {key: getattr(header.get_item(tag), "value", None) for key, tag in _TAGS.items()}
        text = functools.partial(_text, raw, header.original_character_set)
        order: Literal["little", "big"] = "little" if header.original_encoding[1] else "big"
        columns, rows = (int.from_bytes(raw[key] or b"", order) for key in ("Columns", "Rows"))
        entry = replace(
            blank,
            patient=patient_key(text("PatientID"), text("PatientName")),
            study=text("StudyInstanceUID"),
            date=text("StudyDate"),
            series=text("SeriesInstanceUID"),
            series_number=text("SeriesNumber"),
            description=text("SeriesDescription"),
            modality=text("Modality"),
            frame_of_reference=text("FrameOfReferenceUID"),
            instance=text("SOPInstanceUID"),
            instance_number=text("InstanceNumber"),
            image_type=text("ImageType"),
            position=text("ImagePositionPatient"),
            orientation=text("ImageOrientationPatient"),
            size=(columns, rows, int(text("NumberOfFrames") or 1)),
            is_capture=text("SOPClassUID") == uid.SecondaryCaptureImageStorage,
        )
        if blank.is_labels:
            return entry, bool(beyond)
        if not (columns and rows):
            kind = sop_class(header)
            is_other = kind and "Image Storage" not in kind.name
            return replace(entry, role="other" if is_other else "damaged"), bool(beyond)
        return replace(entry, role="extra" if _is_extra(entry, text) else "slice"), bool(beyond)
    except Exception:  # pydicom's errors share no base. The cause is given when the file is read.
        return blank, False


def _text(raw: dict, encodings: str | Sequence[str], key: str) -> str:
    value = raw[key] or ""
    if isinstance(value, bytes):
        codecs = [encodings] if isinstance(encodings, str) else encodings
        value = charset.decode_bytes(value, codecs, set())
    return str(value).strip(" \0")


def _is_extra(entry: Entry, text: Callable[[str], str]) -> bool:
    if _EXTRA_TYPES.intersection(entry.image_type.split("\\")):
        return True
    if entry.modality in _EXTRA_MODALITIES:
        return True
    if (kind := text("SOPClassUID")) == uid.MRSpectroscopyStorage:
        return True
    if entry.size[2] > 1:
        return bool(text("FrameTime") or text("FrameTimeVector"))
    # A scanner's slice that has lost its position is refused when it is read, and not left out.
    is_scanned = kind in _SCANS and "SECONDARY" not in entry.image_type
    return not (entry.position or is_scanned or "Enhanced" in uid.UID(kind).name)
