"""Which classes are lesions, kidneys and vessels."""

import re
from collections.abc import Mapping

from raunet_jax.config.predict_settings import Role
from raunet_jax.core.classes import ClassTable
from raunet_jax.overlay import usual_colours as usual

# The first line that matches wins, so that `kidney_tumour` is a lesion and `kidney_vein` a vessel.
_USUAL: tuple[tuple[Role, str], ...] = (
    ("lesion", f"{usual.TUMOUR}|{usual.CYST}"),
    ("other", "bladder|urethra|fat|liver parenchyma|lung parenchyma"),
    ("vessel", f"{usual.ARTERY}|{usual.VEIN}|portal|vessels?|vasculature|{usual.URINARY_TRACT}"),
    ("kidney", f"{usual.KIDNEY}|^renal$|renal (cortex|medulla)"),
)


def class_roles(classes: ClassTable, chosen: Mapping[str, Role]) -> dict[int, Role]:
    """By the number of each foreground class: its role in `chosen`, or else by its name's words."""
    names = {number: classes.names[number] for number in classes.foreground}
    return {number: chosen.get(name) or _usual_role(name) for number, name in names.items()}


def _usual_role(name: str) -> Role:
    words = usual.structure_words(name)
    return next((role for role, known in _USUAL if re.search(rf"\b({known})\b", words)), "other")
