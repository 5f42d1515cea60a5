"""Pictures of label maps laid over their images."""

from raunet_jax.overlay.colours import HEAT, blend, class_colours
from raunet_jax.overlay.planes import Plane, draw_planes
from raunet_jax.overlay.sheet import overlay_sheet

__all__ = ["HEAT", "Plane", "blend", "class_colours", "draw_planes", "overlay_sheet"]
