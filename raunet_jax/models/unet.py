"""The U-Net, for frames and volumes, with or without deep supervision."""

import functools
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.models.attention import Attention, skip_connection
from raunet_jax.models.layers import Conv, ConvStack, rematerialised, strided
from raunet_jax.ops.pyramid import crop, halve_by_maximum, pad_to_multiple, upsample


class UNet(nn.Module):
    """A U-Net of rank 2 or 3. The defaults are the baseline in RAUNet's paper.

    Attributes:
      widths: the channels of each scale, finest first.
      depth: the convolutions at each scale, on the way down and again on the way up.
      strided: makes it `ResUNet` without the residual graph. It then changes scale by strided and
        transposed convolutions, in place of pooling and interpolation, passes the coarsest scale
        twice, and has no bias before batch norm.
      deep_supervision: every coarser scale of the decoder has logits too. In training they are
        interpolated to full size and sown, finest first, in the `auxiliary` collection.
      attention: `"aam"` or `"gau"` fuses each skip connection in place of concatenating it.
      project: see `AAM`.

    >>> model, images = UNet(num_classes=6, widths=(16, 32, 64)), jnp.zeros((1, 67, 67, 67, 1))
    >>> logits, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), images)
    >>> logits.shape
    (1, 67, 67, 67, 6)
    """

    num_classes: int
    widths: Sequence[int] = (32, 64, 128, 256, 512)
    depth: int = 2
    strided: bool = False
    deep_supervision: bool = False
    attention: Attention = "none"
    project: bool = False
    axis_name: str | None = None
    remat: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        chex.assert_rank(images, {4, 5})
        chex.assert_type(images, float)
        stack = functools.partial(
            rematerialised(ConvStack, self.remat),
            depth=self.depth,
            use_bias=not self.strided,
            axis_name=self.axis_name,
        )

        skips = [stack(self.widths[0], name="pre0")(images, train)]
        for k, width in enumerate(self.widths[1:]):
            if self.strided:
                x = strided(width, self.axis_name, f"down{k}")(pad_to_multiple(skips[k], 2), train)
            else:
                x = halve_by_maximum(skips[k])
            skips.append(stack(width, name=f"pre{k + 1}")(x, train))

        x = skips.pop()
        coarser: list[jax.Array] = []
        if self.strided:
            x = stack(self.widths[-1], name=f"post{len(skips)}")(x, train)
        for k, low in reversed(list(enumerate(skips))):
            shape, width = low.shape[1:-1], self.widths[k]
            if self.deep_supervision:
                coarser.insert(0, Conv(self.num_classes, 1, name=f"logits{k + 1}")(x))
                coarser = [upsample(logits.astype(jnp.float32), shape) for logits in coarser]
            if self.strided:
                x = crop(strided(width, self.axis_name, f"up{k}", transposed=True)(x, train), shape)
            else:
                x = upsample(x, shape)
            joined = skip_connection(self, f"attention{k}", x, low, train)
            x = stack(width, name=f"post{k}")(joined, train)

        if train and not self.is_initializing():
            for logits in coarser:
                self.sow("auxiliary", "coarser", logits)
        return Conv(self.num_classes, 1, name="logits")(x).astype(jnp.float32)
