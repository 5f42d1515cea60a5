"""What a SEG and an RTSTRUCT have in common: their structures, their maker and their file."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from etils import epath
from pydicom import Dataset, FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import UID

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.text import normal
from raunet_jax.core.version import PRODUCT, version
from raunet_jax.io.dicom.codes import Coding, coding_of
from raunet_jax.io.dicom.write_source import Source, derived_uid, item
from raunet_jax.io.staging import local_output

RESEARCH_NOTE = "Automatic segmentation, for research only"

_LABEL_BYTES, _DESCRIPTION_BYTES = 64, 1024
_LATIN_1, _UTF_8 = "ISO_IR 100", "ISO_IR 192"
_SERIES_NUMBERS = {"SEG": 9001, "RTSTRUCT": 9002}
"""High, so that a viewer lists them after the scanner's series."""
_DATED = {
    "SEG": ("InstanceCreation", "Series", "Content"),
    "RTSTRUCT": ("InstanceCreation", "Series", "StructureSet"),
}


@dataclass(frozen=True)
class Structure:
    """A class, as DICOM can hold it.

    Attributes:
      number: counts from 1.
      value: its class number in the labels.
      label: its name, cut to fit, and unlike that of any other.
      description: its name in full.
    """

    number: int
    value: int
    label: str
    description: str
    colour: tuple[int, ...]
    coding: Coding


def structures_of(classes: ClassTable, colours: np.ndarray) -> list[Structure]:
    """Every foreground class, so that a structure has the same number in each scan."""
    structures: list[Structure] = []
    for number, value in enumerate(classes.foreground, 1):
        name = normal(classes.names[value])
        # A backslash would part the name into two values.
        text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name).replace("\\", "/").strip() or "class"
        label, suffix = _cut(text, _LABEL_BYTES), ""
        while any(label.casefold() == other.label.casefold() for other in structures):
            suffix += f"-{number}"
            label = _cut(text, _LABEL_BYTES - len(suffix)) + suffix
        description, colour = _cut(text, _DESCRIPTION_BYTES), tuple(colours[value].tolist())
        structures.append(Structure(number, value, label, description, colour, coding_of(name)))
    return structures


def coded(code: Code | None, **more: object) -> list[Dataset] | None:
    """A code sequence, if there is a code."""
    if code is None:
        return None
    scheme = code.scheme_designator
    return [
        item(CodeValue=code.value, CodingSchemeDesignator=scheme, CodeMeaning=code.meaning, **more)
    ]


def coded_kind(coding: Coding) -> list[Dataset] | None:
    """What a structure is, with its side."""
    side = None if coding.site else coded(coding.side)
    return coded(coding.kind, SegmentedPropertyTypeModifierCodeSequence=side)


def coded_site(coding: Coding) -> list[Dataset] | None:
    """The organ that a lesion is in, with its side."""
    return coded(coding.site, AnatomicRegionModifierSequence=coded(coding.side))


def algorithm() -> list[Dataset]:
    """The sequence that says what made a structure."""
    family = coded(codes.DCM.ArtificialIntelligence)
    return [
        item(AlgorithmFamilyCodeSequence=family, AlgorithmName=PRODUCT, AlgorithmVersion=version())
    ]


def new_object(
    modality: str, sop_class: UID, source: Source, structures: Sequence[Structure], content: bytes
) -> Dataset:
    """The only instance of a new series in the source's study.

    Its UIDs follow from what it holds, of which `content` is the pixels or the contours. So a PACS
    that gets the same result twice keeps one, and never takes a changed result for the old one.
    """
    dataset = source.patient_and_study()
    copied = [str(element.value) for element in dataset]
    instance = derived_uid(modality, version(), source.identity(), copied, structures, content)
    # Older systems know no UTF-8, so it is used only where it is needed.
    texts = "".join([*copied, *(each.description for each in structures)])
    is_latin = re.fullmatch(r"[\x00-\x7f\xa0-\xff]*", texts)
    own = item(
        SpecificCharacterSet=_LATIN_1 if is_latin else _UTF_8,
        SOPClassUID=sop_class,
        SOPInstanceUID=instance,
        InstanceNumber=1,
        Modality=modality,
        SeriesInstanceUID=derived_uid("series", instance),
        SeriesNumber=_SERIES_NUMBERS[modality],
        SeriesDescription=f"{RESEARCH_NOTE} ({PRODUCT})",
        ContentQualification="RESEARCH",
        Manufacturer=PRODUCT,
        ManufacturerModelName=PRODUCT,
        DeviceSerialNumber="0",
        SoftwareVersions=version(),
    )
    dataset.update(own)
    now = datetime.datetime.now()
    for event in _DATED[modality]:
        setattr(dataset, f"{event}Date", f"{now:%Y%m%d}")
        setattr(dataset, f"{event}Time", f"{now:%H%M%S}")
    return dataset


def save(path: epath.PathLike, dataset: Dataset, syntax: UID) -> None:
    """Writes a DICOM file, which appears whole or not at all."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    with local_output(path) as file:
        dataset.save_as(file, enforce_file_format=True)


def _cut(text: str, size: int) -> str:
    """Some programs count a value's length in bytes, and not in letters."""
    return text.encode(errors="replace")[:size].decode(errors="ignore").rstrip()
