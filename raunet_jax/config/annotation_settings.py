"""`data.annotations`: an annotation tool's export."""

from raunet_jax.core.settings import Settings


class AnnotationSettings(Settings):
    """An annotation tool's files under `data.root`, which name their own pictures."""
