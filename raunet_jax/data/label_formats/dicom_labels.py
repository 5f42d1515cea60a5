"""DICOM SEG and RTSTRUCT files, read by the names of their segments."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import Geometry
from raunet_jax.core.text import some
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.io import paths
from raunet_jax.io.dicom import marks
from raunet_jax.io.dicom.contents import entries_in, has_scan
from raunet_jax.io.label_mapping import class_of_segment
from raunet_jax.io.segments import (
    Overlaps,
    between_classes,
    check_ordered,
    expanded,
    is_left_out,
    paint,
)

if TYPE_CHECKING:
    from raunet_jax.io.dicom.label_object import LabelObject
    from raunet_jax.io.dicom.sheets import Sheets

type _Content = list[tuple["LabelObject", "Sheets"]]


@dataclass(frozen=True)
class DicomLabels(LabelSource):
    """A SEG or an RTSTRUCT, or a zip that holds nothing else.

    Attributes:
      chosen: the objects to read together. Unset: those at `path`.
      series: the series that they label, if it is known.
    """

    suffixes = (*marks.SUFFIXES, paths.ZIP)

    chosen: tuple["LabelObject", ...] = ()
    series: epath.Path | None = None

    @classmethod
    def accepts(cls, path: epath.Path) -> bool:
        if not path.name.lower().endswith(paths.ZIP):
            return paths.may_be_dicom(path.name) and paths.dicom_mark(path) in ("SEG", "RTSTRUCT")
        return not has_scan(path) and any(entry.is_labels for entry in entries_in(path))

    def objects(self) -> Sequence["LabelObject"]:
        """What the files say of themselves."""
        from raunet_jax.io.dicom.label_object import label_objects

        objects, problems = (
            (self.chosen, []) if self.chosen else label_objects(entries_in(self.path))
        )
        raise_problems(problems)
        return objects

    def sizes(self) -> Counter[str]:
        """The area of each segment, over all its slices."""
        return _sizes(self._content())

    def values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        """On a grid of their own. Unless they are ordered, smaller segments lie on top."""
        from raunet_jax.io.dicom.drawing import own_grid

        content = self._content()
        order = [*(name for name, _ in _sizes(content).most_common()), *segment_order]
        everything = replace(content[0][1], sheets=[s for _, own in content for s in own.sheets])
        return self._painted(content, own_grid(everything), order)[0]

    def read(self, classes: ClassTable, like: Geometry) -> np.ndarray:
        """A segment that is declared as background, such as a body's outline, hides no other."""
        from raunet_jax.io.dicom.series import series_geometry

        if like.is_frame:
            raise InputError(f"{self.path}: labels a volume, and its image is a frame.")
        grid = series_geometry(self.series) if self.series and not like.dicom_slices else like
        content = self._content()
        for each, _ in content:
            _check_belongs(each, grid)
        numbers = {name: class_of_segment(name, classes) for name in _sizes(content)}
        hidden = {name for name in numbers if is_left_out(name, classes)}
        # Those that are undeclared lie on top, so that the refusal counts all of them.
        undeclared = [name for name, number in numbers.items() if number is None]
        stated = expanded(classes.segment_order, numbers)
        order = [*numbers, *stated, *undeclared]
        values, overlaps = self._painted(content, grid, order, hidden)
        labels = io.classes_on_grid(values, classes, like)
        check_ordered(values.name, between_classes(overlaps, classes), stated)
        return labels

    def stamp(self) -> str:
        files = [each.entry.archive or each.entry.path for each in self.chosen] or [self.path]
        inner = [each.entry.path for each in self.chosen if each.entry.archive]
        return "\n".join([*inner, *map(io.stamp, dict.fromkeys(files))])

    def _content(self) -> _Content:
        if not (objects := self.objects()):
            raise InputError(f"{self.path}: holds no SEG or RTSTRUCT.")
        return [(each, each.sheets()) for each in objects]

    def _painted(
        self,
        content: _Content,
        grid: Geometry,
        order: Sequence[str],
        hidden: Collection[str] = (),
    ) -> tuple[io.LabelValues, Overlaps]:
        """`order` goes from bottom to top, and a name counts where it stands last."""
        from raunet_jax.io.dicom.drawing import draw

        names = dict(enumerate(reversed(dict.fromkeys(reversed(order))), 1))
        code_of = {name: code for code, name in names.items()}
        codes = np.zeros(grid.shape, np.min_scalar_type(len(names)), order="F")
        overlaps = Overlaps()
        for each, whole in content:
            shown = replace(whole, sheets=[s for s in whole.sheets if s.segment not in hidden])
            is_own, drawn = _is_of(each, grid), 0
            for segment, (box, mask) in draw(shown, grid, is_own_series=is_own):
                paint(codes[box], mask * codes.dtype.type(code_of[segment]), names, overlaps)
                drawn += 1
            if shown.sheets and not drawn:
                raise InputError(
                    f"{each.entry.path}: lies wholly outside its image, which has {grid}. Check "
                    "that the two belong together."
                )
        name = some(each.entry.path for each, _ in content)
        return io.LabelValues(name, codes, grid, segments=names), overlaps


def _sizes(content: _Content) -> Counter[str]:
    sizes = Counter[str]()
    for _, own in content:
        for sheet in own.sheets:
            sizes[sheet.segment] += round(sheet.area) + 1
    return sizes


def _is_of(labels: "LabelObject", grid: Geometry) -> bool:
    """Whether `labels` were drawn on the series of `grid`."""
    headers = [each.file.header for each in grid.dicom_slices]
    return any(
        header.get("SeriesInstanceUID") in labels.series
        or header.get("SOPInstanceUID") in labels.instances
        for header in headers
    )


def _check_belongs(labels: "LabelObject", grid: Geometry) -> None:
    """Labels of another series will do if both measure from the same origin in the patient."""
    if not grid.dicom_slices or _is_of(labels, grid):
        return
    image = grid.dicom_slices[0].file
    own, stated = image.header.get("FrameOfReferenceUID"), labels.frames_of_reference
    if own and stated and own not in stated:
        raise InputError(
            f"{labels.entry.path}: was drawn on another scan than that of {image.name}: it refers "
            "to another series, in another frame of reference. Check that the two belong "
            "together; data.dicom pairs them by their headers."
        )
