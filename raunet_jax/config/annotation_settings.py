"""`data.annotations`: an annotation tool's export."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from raunet_jax.core.settings import Settings


class AnnotationSettings(Settings):
    """An annotation tool's files under `data.root`, which name their own pictures."""

    format: Literal["coco", "cvat", "labelme", "supervisely", "yolo"] | None = None
    """Unset: the only one that `data.root` holds."""
    files: Annotated[
        tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    ] = ()
    """The annotation files or their folders, from `data.root`; `*` is a wildcard. Unset: all."""
    images: str | None = None
    """The folder of the pictures or videos, from `data.root`, if others have the same names. `*`
    is a wildcard. Unset: where the annotations say, or else the likeliest."""
    unannotated: Literal["background", "skip"] | None = None
    """Whether a picture with nothing drawn on it is all background, or is passed over. Unset:
    background, unless most pictures of its file or folder are so, or a long run at the end."""
    own_split: bool = True
    """Whether the export's own split counts. Tools that split at random put one video on both
    sides."""
