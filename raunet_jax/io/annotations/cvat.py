"""CVAT's XML, "for images" and "for video", of a job, a task or a project."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from raunet_jax.core.errors import InputError
from raunet_jax.io.annotations.cvat_shapes import shape_of
from raunet_jax.io.annotations.drawing import (
    AnnotationFile,
    Drawing,
    Shape,
    Video,
    stated_frames,
    stated_size,
)

type _Layers = list[tuple[int, Shape]]
"""Shapes, each after its `z_order`."""


class _WithoutEntities(TreeBuilder):
    """Entities can only be declared in a DOCTYPE. A few lines of them can stand for gigabytes."""

    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise _Doctype


class _Doctype(Exception):
    pass


def read_cvat(file: str, data: bytes) -> AnnotationFile | None:
    """`None` if `data` is other XML."""
    parser = XMLParser(target=_WithoutEntities())
    try:
        for start in range(0, len(data), 2**16):  # The parser finishes a piece before it stops.
            parser.feed(data[start : start + 2**16])
    except _Doctype:
        raise InputError(
            f"{file}: has a DOCTYPE, which CVAT never writes, and whose entities are not read. "
            "Remove it, or export the file again."
        ) from None
    root = parser.close()
    if root.tag != "annotations":
        return None
    tasks = dict(_tasks(file, root))
    drawings = [*_of_images(root, tasks), *_of_tracks(root, tasks)]
    classes = [name.text or "" for name in root.iterfind("meta/*/labels/label/name")]
    return AnnotationFile("cvat", drawings, classes) if drawings else None


def _tasks(file: str, root: Element) -> Iterator[tuple[str | None, Drawing]]:
    """A blank drawing for each task, by its id. `None` stands for what names no task."""
    in_project = root.findall("meta/project/tasks/task")
    alone = root.findall("meta/task") or root.findall("meta/job") or [Element("task")]
    offset, last_subset = 0, None
    for task in in_project or alone:
        name, subset = task.findtext("name") or "", task.findtext("subset") or "default"
        size = task.find("original_size")
        size = root.find("meta/original_size") if size is None else size
        step = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter") or "")
        start, count = (int(task.findtext(key) or 0) for key in ("start_frame", "size"))
        stride = int(step[1]) if step else 1
        stop = int(task.findtext("stop_frame") or start + stride * count - 1) + 1
        # A project numbers the frames of a subset's tasks one after another.
        offset, last_subset = offset if subset == last_subset else 0, subset
        source = task.findtext("source") or root.findtext("meta/source") or ""
        pictures = f"images/{subset}/frame_" if in_project else "images/frame_"
        video = Video(source, stated_frames(file, start, stop, stride), pictures, offset)
        is_video = task.findtext("mode") != "annotation" and (bool(source) or size is not None)
        sides = [None if size is None else size.findtext(key) for key in ("height", "width")]
        blank = Drawing(file, (), (), stated_size(file, *sides), subset, name)
        is_tracked = task.findtext("mode") != "annotation" and root.find("track") is not None
        yield (
            task.findtext("id") if in_project else None,
            blank._replace(video=video) if is_video or is_tracked else blank,
        )
        offset += start + stride * count


def _task_of(element: Element, tasks: Mapping[str | None, Drawing]) -> Drawing:
    return next(iter(tasks.values())) if len(tasks) == 1 else tasks[element.attrib["task_id"]]


def _of_images(root: Element, tasks: Mapping[str | None, Drawing]) -> Iterator[Drawing]:
    for image in root.iterfind("image"):
        blank, name, subset = _task_of(image, tasks), image.attrib["name"], image.get("subset")
        layers = [_layer(each.attrib["label"], each) for each in image if each.tag != "tag"]
        # The file lists every frame itself, and leaves out those that were deleted.
        video = blank.video and blank.video._replace(frames=range(0))
        yield Drawing(
            blank.file,
            (f"images/{subset}/{name}" if subset else f"images/{name}",),
            _bottom_to_top(layers),
            stated_size(blank.file, image.get("height"), image.get("width")),
            subset or blank.split,
            blank.task,
            video,
            int(image.attrib["id"]) - video.offset if video else 0,
        )


def _of_tracks(root: Element, tasks: Mapping[str | None, Drawing]) -> Iterator[Drawing]:
    frames: dict[Drawing, dict[int, _Layers]] = defaultdict(lambda: defaultdict(list))
    unknown = 0
    for track in root.iterfind("track"):
        blank, label = _task_of(track, tasks), track.attrib["label"]
        if (video := blank.video) is None:
            raise InputError(
                f'{blank.file}: is "CVAT for video" of a task of pictures, so it does not say '
                'which picture each frame is. Export the task as "CVAT for images".'
            )
        steps = {int(e.attrib["frame"]) - video.offset: e for e in track if "frame" in e.attrib}
        layers = frames[blank]
        for frame, following in itertools.pairwise([*sorted(steps), 0]):
            if steps[frame].get("outside") == "1":
                continue
            layers[frame].append(layer := _layer(label, steps[frame]))
            # CVAT writes out what it interpolates. Where a file does not, the outline is unknown.
            between = range(frame, following, video.frames.step)[1:]
            unknown += len(between)
            stated_frames(blank.file, 0, unknown)  # All gaps together have the same limit.
            for each in between if layer[1].fill else ():
                layers[each].append((0, Shape(layer[1].label, lacks_outline=True)))
    for blank, layers in frames.items():
        yield from (blank.of_frame(n, _bottom_to_top(layers[n])) for n in sorted(layers))


def _layer(label: str, element: Element) -> tuple[int, Shape]:
    return int(element.get("z_order") or 0), shape_of(label, element.tag, element.attrib)


def _bottom_to_top(layers: _Layers) -> list[Shape]:
    return [shape for _, shape in sorted(layers, key=lambda layer: layer[0])]
