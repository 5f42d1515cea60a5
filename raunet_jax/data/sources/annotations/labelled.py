"""Which drawings of an export are labels, and which pictures are merely not annotated yet."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from raunet_jax.config.annotation_settings import AnnotationSettings
from raunet_jax.core.text import some
from raunet_jax.data.sources.annotations.contents import Contents, folder_of, within
from raunet_jax.data.sources.annotations.parts import Part
from raunet_jax.data.sources.annotations.pictures import Found, Index, bare, find_pictures
from raunet_jax.io.annotations.drawing import Drawing
from raunet_jax.io.paths import VIDEOS

_UNFINISHED = 10
"""A run of this many empty pictures at the end is work not done, if it is a tenth of them all."""
_NOTES = {
    "background": "Took {} picture(s) with nothing drawn on them for background, such as {}. If "
    "they are not annotated yet, set data.annotations.unannotated to skip.",
    "skip": "Passed over {} picture(s) with nothing drawn on them, such as {}. If they show only "
    "background, set data.annotations.unannotated to background.",
    "box": "Passed over {} picture(s) in which an object lacks its outline, as a bare box does, "
    "such as {}.",
    "flat": "Did not draw the points, lines or bare boxes of {} picture(s), such as {}.",
    "filled": "Filled the boxes or dots of {} picture(s), as the tool does, such as {}.",
    "unlisted": "Passed over {} picture(s) that have no annotation, such as {}.",
}


class Labelled(NamedTuple):
    """A drawing that is a label, and where its picture or its video is."""

    part: Part
    drawing: Drawing
    found: Found

    @property
    def is_in_a_video(self) -> bool:
        """Whether what was found is a video, and not a picture."""
        return bool(self.found) and self.found[0].lower().endswith(VIDEOS)

    @property
    def name(self) -> str:
        """For messages."""
        if self.drawing.video:
            return f"frame {self.drawing.frame} of {self.part.path}"
        return (self.found or self.drawing.pictures)[0]


@dataclass
class Selection:
    """The labels among an export's drawings.

    Attributes:
      classes: the names of the shapes that have an area, the declared ones first.
    """

    labelled: list[Labelled] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    _noted: dict[str, tuple[int, str]] = field(default_factory=dict)

    def note(self, kind: str, count: int, example: str) -> None:
        if count:
            before, example = self._noted.get(kind, (0, example))
            self._noted[kind] = before + count, example

    @property
    def notes(self) -> list[str]:
        """A sentence for each kind of picture that was passed over or taken for background."""
        return [_NOTES[kind].format(*facts) for kind, facts in self._noted.items()]


def select(parts: Sequence[Part], contents: Contents, settings: AnnotationSettings) -> Selection:
    """Finds the pictures of `parts`, which are of one format, and settles the empty ones."""
    folders = [settings.images] if settings.images else []
    pictures, videos = (
        Index(within(each, folders), are_chosen=bool(folders))
        for each in (contents.pictures, contents.videos)
    )
    drawn = {s.label for part in parts for each in part.drawings for s in each.shapes if s.fill}
    declared = [name for part in parts for name in part.classes if name in drawn]
    selection = Selection(classes=list(dict.fromkeys([*declared, *sorted(drawn)])))
    listed = []
    for part in parts:
        part = _with_empty_frames(part, settings, selection)
        found = find_pictures(part, pictures, videos)
        listed.append([Labelled(part, *pair) for pair in zip(part.drawings, found, strict=True)])
    unlisted = _unlisted([each.found for own in listed for each in own], pictures)
    for own in filter(None, listed):
        if own[0].part.format == "yolo":
            own = _with_missing_files(own, unlisted, contents.top)
        tasks: dict[str, list[Labelled]] = defaultdict(list)
        for each in own:
            tasks[each.drawing.task].append(each)
        for task in tasks.values():
            _settle(task, drawn, settings, selection)
    for folder, names in unlisted.items():
        selection.note("unlisted", len(names), folder + some(names[:1]))
    return selection


def _settle(
    listed: list[Labelled], drawn: set[str], settings: AnnotationSettings, selection: Selection
) -> None:
    """Tools list every picture that was uploaded, whether or not anybody has looked at it."""
    is_empty = [not any(s.label in drawn for s in each.drawing.shapes) for each in listed]
    end = next((n for n in range(len(listed), 0, -1) if not is_empty[n - 1]), 0)
    if settings.unannotated is not None:
        end = len(listed) if settings.unannotated == "background" else 0
    elif 2 * sum(is_empty) > len(listed):
        end = 0
    elif len(listed) - end < max(_UNFINISHED, len(listed) / 10):
        end = len(listed)
    for n, each in enumerate(listed):
        flat = [shape for shape in each.drawing.shapes if not shape.fill]
        if any(shape.lacks_outline and shape.label in drawn for shape in flat):
            selection.note("box", 1, each.name)  # It would teach that the object is background.
        elif is_empty[n] and n >= end:
            selection.note("skip", 1, each.name)
        else:
            if flat or is_empty[n]:
                selection.note("background" if is_empty[n] else "flat", 1, each.name)
            if any(shape.is_box for shape in each.drawing.shapes):
                selection.note("filled", 1, each.name)
            selection.labelled.append(each)


def _with_empty_frames(part: Part, settings: AnnotationSettings, selection: Selection) -> Part:
    """Of a video, files list only the frames with shapes. The rest may be millions."""
    videos: dict[object, dict[int, Drawing]] = defaultdict(dict)
    drawings = []
    for each in part.drawings:
        if each.video and each.video.frames:
            videos[each.task, each.video][each.frame] = each
        else:
            drawings.append(each)
    for listed in videos.values():
        first = next(iter(listed.values()))
        frames = first.video.frames if first.video else ()
        if settings.unannotated == "background" or len(frames) <= 2 * len(listed):
            drawings += [listed.get(n) or first.of_frame(n) for n in sorted({*frames, *listed})]
        else:
            drawings += (kept := [each for each in listed.values() if each.shapes])
            example = next(n for n in frames if n not in listed)
            selection.note("skip", len(frames) - len(kept), f"frame {example} of {part.path}")
    return replace(part, drawings=drawings) if videos else part


def _unlisted(found: Sequence[Found], pictures: Index) -> dict[str, list[str]]:
    """The pictures that no drawing is on, in the folders of those that have one."""
    taken = {path for paths in found for path in paths}
    return {
        folder: [name for name in pictures.folders.get(folder, ()) if folder + name not in taken]
        for folder in sorted(set(map(folder_of, taken)))
    }


def _with_missing_files(
    listed: list[Labelled], unlisted: dict[str, list[str]], top: str
) -> list[Labelled]:
    """To YOLO, a missing file is an empty one. These pictures are taken out of `unlisted`."""
    part, split = listed[0].part, listed[0].drawing.split
    kinds = {(folder_of(p), posixpath.splitext(p)[1]) for each in listed for p in each.found}
    missing = []
    for folder, ending in sorted(kinds):
        for name in (name for name in unlisted[folder] if name.endswith(ending)):
            drawing = Drawing(f"{top}{part.path}{bare(name)}.txt", (name,), split=split)
            missing.append(Labelled(part, drawing, (folder + name,)))
        unlisted[folder] = [name for name in unlisted[folder] if not name.endswith(ending)]
    return sorted([*listed, *missing], key=lambda each: each.drawing.file) if missing else listed
