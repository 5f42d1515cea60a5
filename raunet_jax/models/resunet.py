"""The residual-graph U-Net (doi 10.1007/978-3-030-00937-3_52)."""

import functools
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.models.attention import Attention, skip_connection
from raunet_jax.models.layers import Conv, ConvStack, rematerialised, strided
from raunet_jax.ops.pyramid import crop, downsample, pad_to_multiple, upsample


class Unit(nn.Module):
    """A vertex of the residual graph: a wide projection, and its narrow supervision output."""

    features: int
    num_classes: int
    depth: int
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, green: Sequence[jax.Array], train: bool, ancestors: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        self.sow("intermediates", "ancestors", ancestors)
        narrow = [] if ancestors is None else [ancestors.astype(green[0].dtype)]
        projection = ConvStack(self.features, self.depth, axis_name=self.axis_name, name="proj")
        x = projection([*green, *narrow], train)
        output = Conv(self.num_classes, 1, name="sup")(x).astype(jnp.float32)
        self.sow("intermediates", "output", output)
        return x, output


class ResUNet(nn.Module):
    """A U-Net of rank 2 or 3 in which each unit receives the sum of its ancestors' outputs.

    As in the paper's figure, `green` is a scale's own features, `red` the sum of the outputs on
    the way down, and `blue` the sum of those at this scale and coarser. `blue` at the finest
    scale is the logits.

    Attributes:
      widths: the channels of each scale, finest first.
      depth: the 3x3x3 convolutions in each projection.
      attention: `"aam"` or `"gau"` fuses each skip connection in place of concatenating it.
      project: see `AAM`.

    >>> model, images = ResUNet(num_classes=6), jnp.zeros((1, 67, 67, 67, 1))
    >>> logits, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), images)
    >>> logits.shape
    (1, 67, 67, 67, 6)
    """

    num_classes: int
    widths: Sequence[int] = (32, 64, 128, 256, 320)
    depth: int = 2
    attention: Attention = "none"
    project: bool = False
    axis_name: str | None = None
    remat: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        chex.assert_rank(images, {4, 5})
        chex.assert_type(images, float)
        unit = functools.partial(
            rematerialised(Unit, self.remat),
            num_classes=self.num_classes,
            depth=self.depth,
            axis_name=self.axis_name,
        )

        green, red, scales = images, None, []
        for k, width in enumerate(self.widths):
            h, a = unit(width, name=f"pre{k}")([green], train, red)
            total = a if red is None else red + a
            scales.append((h, a, total))
            if k + 1 < len(self.widths):
                down = strided(self.widths[k + 1], self.axis_name, f"down{k}")
                green, red = down(pad_to_multiple(h, 2), train), downsample(total)

        h, a, total = scales.pop()
        p, b = unit(self.widths[-1], name=f"post{len(scales)}")([h], train, total)
        blue = a + b
        for k, (h, a, total) in reversed(list(enumerate(scales))):
            shape, width = h.shape[1:-1], self.widths[k]
            up = upsample(blue, shape)
            u = crop(strided(width, self.axis_name, f"up{k}", transposed=True)(p, train), shape)
            greens = skip_connection(self, f"attention{k}", u, h, train)
            p, b = unit(width, name=f"post{k}")(greens, train, total + up)
            blue = up + a + b
        return blue
