"""The encoders that `model.encoder` can name. Each family has a file, with its weights' loader.

To add one, subclass `encoder.Encoder` in a new file, and list it in `ENCODERS`.
"""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from raunet_jax.models.encoders.encoder import Encoder


class Listed(NamedTuple):
    """An encoder's class as `file:Class`, and its usual weights on huggingface.co.

    The class is named and not imported, so that reading a config does not load JAX.
    """

    location: str
    weights: str | None


ENCODERS = {
    "resnet34": Listed("resnet:ResNet34", "timm/resnet34.tv_in1k"),
    "vgg11": Listed("vgg:VGG11", "timm/vgg11.tv_in1k"),
}
REVISIONS = {"timm/resnet34.tv_in1k": "1b7b21cca82ff974d341713f777bf740c2db38c4"}
"""The commits on huggingface.co that are tested, and used unless a config names another."""


def encoder_class(name: str) -> type["Encoder"]:
    """The class of one of `ENCODERS`."""
    return pkgutil.resolve_name(f"{__name__}.{ENCODERS[name].location}")
