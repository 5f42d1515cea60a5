"""The section of a model card that says what a caller of `network.onnx` must do around it."""

import itertools
import re

import jinja2
import numpy as np

from raunet_jax.core.geometry import Geometry
from raunet_jax.data.intensities import BELOW_AIR, fixed_scales
from raunet_jax.io.label_mapping import from_classes
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.onnx import ONNX_FILE, OPSET

_SECTION = re.compile(r"\r?\n## ONNX\s.*?^```python.*?^```\r?\n?", re.DOTALL | re.MULTILINE)
_DIRECTIONS = {
    **{"R": "right", "A": "front", "S": "head"},
    **{"L": "left", "P": "back", "I": "feet"},
}


def without_onnx_section(card: str) -> str:
    """`card`, which may be of a bundle that had the file."""
    return _SECTION.sub("", card)


def onnx_section(spec: ModelSpec) -> str:
    """The steps in words, and as an example that needs nothing of this package."""
    plan, classes, nnunet = spec.plan, spec.classes, spec.plan.nnunet
    is_volume = plan.rank == 3
    axes = nnunet.axes if nnunet else "RAS" if is_volume else None
    mirror = spec.mirror_axes if spec.predict.mirror else ()
    grid = Geometry(spec.window, np.eye(4) if is_volume else None)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("card.md.jinja").render(
        file=ONNX_FILE,
        opset=OPSET,
        spec=spec,
        plan=plan,
        nnunet=nnunet,
        volume=is_volume,
        axes=axes,
        towards=[_DIRECTIONS[code] for code in axes or ""],
        spacing=" x ".join(f"{each:.6g}" for each in plan.spacing or ()),
        channels=[
            {"scheme": scheme, **scale._asdict()}
            for scheme, scale in zip(plan.schemes, fixed_scales(plan), strict=True)
        ],
        per_scan=bool({"case", "non_zero", "range"} & set(plan.schemes)),
        skips_padding=plan.skip_padding and not nnunet,
        below_air=BELOW_AIR,
        window=spec.window,
        step=round(1 - spec.predict.overlap, 12) if nnunet else 1 - spec.predict.overlap,
        mirror=mirror,
        flips=[each for n in range(len(mirror) + 1) for each in itertools.combinations(mirror, n)],
        outputs=len(classes.outputs),
        regions=[region.classes[0] for region in classes.regions],
        labels=from_classes(np.arange(len(classes), dtype=np.uint8), grid, classes),
    )
