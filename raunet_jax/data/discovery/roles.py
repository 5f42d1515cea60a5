"""Telling images from labels in a folder given to `predict` or `evaluate`.

Such a folder may be any part of a data set, so patterns are matched against the ends of paths.
"""

from collections.abc import Sequence

from etils import epath

from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.data.names.parts import words_of
from raunet_jax.data.sources.decathlon import decathlon_layout
from raunet_jax.data.sources.layout import Layout, layout_of
from raunet_jax.data.sources.patterns import levels_of


def known_layouts(patterns: PathPatterns | None) -> list[Layout]:
    """A model's own layout, and the Decathlon's."""
    decathlon = [decathlon_layout(part) for part in ("Tr", "Va", "Ts")]
    own = layout_of(patterns)
    return [own, *decathlon] if own else decathlon


def images_and_labels(
    paths: Sequence[epath.Path], layouts: Sequence[Layout]
) -> tuple[set[epath.Path], set[epath.Path]]:
    """The images and the labels among `paths`, by each layout that finds both there."""
    all_images: set[epath.Path] = set()
    all_labels: set[epath.Path] = set()
    files = {path: levels_of(path) for path in paths}
    for layout in layouts:
        roles = layout.matches(files)
        images = {path: fields for path, role, fields in roles if role in layout.images}
        labels = {path: fields for path, role, fields in roles if role is layout.label}
        vague = _is_vague(layout)
        if vague or layout.label.levels == layout.images[0].levels:
            # A suffix or a `*` does not mark a label: a lone `b.png` beside `a.jpg` is an image.
            own = [layout.images[0].match(files[p]) for p in labels if vague]
            cases = {frozenset(fields.items()) for fields in (*images.values(), *own) if fields}
            labels = {path: f for path, f in labels.items() if frozenset(f.items()) in cases}
        if images and labels:
            all_images.update(images)
            all_labels.update(labels)
    return all_images, all_labels


def _is_vague(layout: Layout) -> bool:
    """Whether its labels have no word of their own, as in a bundle that left theirs out."""
    label, image = (set(words_of(each.fixed)) for each in (layout.label, layout.images[0]))
    return "*" in "".join(layout.label.levels) and label <= image
