"""What `init` needs for DICOM images that lie deep in folders, or among other series."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.reading import Candidate
from raunet_jax.data.label_formats.mask_file import MaskFile
from raunet_jax.data.sources.listing import FileCase
from raunet_jax.io.dicom.contents import first_slice
from raunet_jax.io.paths import FRAMES, is_dicom, is_folder, suffix

_LABELS_READ = 3


class SeriesOption(NamedTuple):
    """A value for `data.series`, and a remark on what it chooses."""

    value: int | str
    remark: str


def propose_series(cases: Sequence[FileCase]) -> list[SeriesOption]:
    """The values that `data.series` could have, the likeliest first; none if it is not needed.

    The likeliest has the size of the labels, and singles out a series in the most cases.
    """
    volumes = [c for c in cases if suffix(c.images[0]) not in FRAMES and is_dicom(c.images[0])]
    if not volumes:
        return []
    from raunet_jax.io.dicom.choice import series_at

    mixed = []
    for case in volumes:
        with contextlib.suppress(InputError):  # It is reported when the case is read.
            if len(scans := [each for each in series_at(case.images[0]) if each.is_scan]) > 1:
                mixed.append((case, scans))
    shapes = [_label_shape(case) for case, _ in mixed[:_LABELS_READ]]
    firsts = [scan.first for _, scans in mixed[: 5 * _LABELS_READ] for scan in scans]
    # A description comes first, since it is likelier than a number to fit new scans too.
    values: list[int | str] = [first.description for first in firsts if first.description]
    values += [int(first.series_number) for first in firsts if first.series_number.isdecimal()]
    scored: dict[object, tuple[tuple[int, ...], SeriesOption]] = {}
    for value in dict.fromkeys(values):
        fitting = [[scan for scan in scans if scan.fits(value)] for _, scans in mixed]
        if chosen := tuple(own[0] for own in fitting if len(own) == 1):
            sizes = [[sorted((*s.first.size[:2], s.slices)) for s in own] for own in fitting]
            matches = sum(own == [shape] for own, shape in zip(sizes, shapes, strict=False))
            score = matches, len(chosen), sum(scan.slices for scan in chosen)
            remark = f"in {len(chosen)} of the {len(mixed)} cases with several, as {chosen[0]}"
            scored.setdefault(chosen, (score, SeriesOption(value, remark)))
    return [option for _, option in sorted(scored.values(), key=lambda s: s[0], reverse=True)]


def patient_folders(root: epath.Path, files: Sequence[epath.Path]) -> list[epath.Path]:
    """What `walk(root)` gave, with the series of a tree replaced by the folder that holds them.

    An export is nested as patient, study and series, under names that no label shares. So series
    go by the highest folder that holds one patient's DICOM files and no other image or label.
    """
    series = [path for path in files if not suffix(path) and is_folder(path) and path != root]
    if not series:
        return list(files)
    owners: dict[str, set[str | None]] = defaultdict(set)
    is_series = set(series).__contains__
    for path in files:
        first = first_slice(path) if is_series(path) else None
        owner = (first.patient or first.study or os.fspath(path)) if first else None
        for folder in path.parents:
            owners[os.fspath(folder)].add(owner)

    def highest(path: epath.Path) -> epath.Path:
        own = owners[os.fspath(path.parent)]
        is_alone = path.parent != root and len(own) == 1 and None not in own
        return highest(path.parent) if is_alone else path

    return list(dict.fromkeys(highest(path) if is_series(path) else path for path in files))


def likelier_first(by_series: list[Candidate], by_patient: list[Candidate]) -> list[Candidate]:
    """Of the readings of an export's own folders, and of its `patient_folders`.

    A patient's series look like the channels of one scan, but are so only if they share a grid.
    """
    if not (by_series and by_patient):
        return by_series + by_patient
    cases, others = (own[0].whole().listing.cases for own in (by_series, by_patient))
    is_likelier = bool(cases) and len(cases) >= len(others) and _share_a_grid(cases[0])
    return by_series + by_patient if is_likelier else by_patient + by_series


def _share_a_grid(case: FileCase) -> bool:
    """Whether its series do, and a label map too. Contours have no grid."""
    from raunet_jax.io.dicom.series import series_geometry

    with contextlib.suppress(InputError):
        grids = [series_geometry(path) for path in case.images if is_dicom(path)]
        is_whole = isinstance(case.labels, MaskFile) and ".seg." not in case.labels.path.name
        fits = not (grids and is_whole) or _label_shape(case) == sorted(grids[0].shape)
        return fits and all(grid.same_grid(grids[0]) for grid in grids)
    return False


def _label_shape(case: FileCase) -> list[int]:
    with contextlib.suppress(InputError):
        return sorted(case.labels.values().geometry.shape)
    return []
