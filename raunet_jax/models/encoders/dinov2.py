"""DINOv2's small vision transformer (Oquab et al., arXiv 2304.07193)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.core.pytrees import Variables
from raunet_jax.models.encoders.encoder import Encoder
from raunet_jax.models.layers import Conv, FeedForward, LayerNorm, rematerialised
from raunet_jax.models.torch_layers import Tensors, convert_layers
from raunet_jax.ops.pyramid import resize

_WIDTH, _HEADS, _DEPTH = 384, 6, 12
_PATCH = 14
_TRAINED_GRID = 37  # The patches along each side that it has positions for.


class Block(nn.Module):
    """Self-attention and a feed-forward layer, on tokens `[batch, 1, count, channels]`."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        def scaled(y: jax.Array, name: str) -> jax.Array:
            return (y * self.param(name, nn.initializers.constant(1e-5), (_WIDTH,))).astype(y.dtype)

        y = Conv(3 * _WIDTH, 1, name="qkv")(LayerNorm(name="first_layer_norm")(x))
        heads = y.reshape(x.shape[0], -1, 3, _HEADS, _WIDTH // _HEADS)
        query, key, value = jnp.unstack(heads, axis=2)
        y = jax.nn.dot_product_attention(query, key, value).reshape(x.shape)
        x += scaled(Conv(_WIDTH, 1, name="project")(y), "first_gain")
        y = FeedForward(name="mlp")(LayerNorm(name="second_layer_norm")(x))
        return x + scaled(y, "second_gain")


class Transformer(nn.Module):
    """From frames to the normalised patch tokens after every third block, each as a picture."""

    remat: bool = False
    frozen_blocks: int = 0

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> list[jax.Array]:
        patches = Conv(_WIDTH, _PATCH, _PATCH, padding=0, name="patches")(images)
        init = nn.initializers.normal(0.02)
        positions = self.param("positions", init, (1, 1 + _TRAINED_GRID**2, _WIDTH))
        grid = positions[0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, _WIDTH)
        placed = patches + jax.image.resize(grid, patches.shape[1:], "cubic")
        first = self.param("class_token", init, (1, 1, _WIDTH)) + positions[:, :1]
        tokens = [first.repeat(images.shape[0], 0), placed.reshape(images.shape[0], -1, _WIDTH)]
        x = jnp.concatenate(tokens, 1)[:, None].astype(images.dtype)

        block, norm, outputs = rematerialised(Block, self.remat), LayerNorm(name="layer_norm"), []
        for i in range(_DEPTH):
            x = block(name=f"block{i}")(x, train)
            x = jax.lax.stop_gradient(x) if i < self.frozen_blocks else x
            if i % 3 == 2:
                outputs.append(norm(x[:, 0, 1:]).reshape(patches.shape))
        return outputs


class DINOv2Small(Encoder):
    """The transformer as four stages, which a decoder can take like any others.

    Frames shrink to 14/16, so that each token stands for 16 pixels. The tokens of ever later blocks
    are then interpolated to ever coarser grids.
    """

    widths = (_WIDTH,) * 4
    strides = (4, 8, 16, 32)

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> list[jax.Array]:
        sides = images.shape[1:-1]
        shrunk = resize(images, [n // 16 * _PATCH for n in sides])
        outputs = Transformer(self.remat, 3 * self.frozen_stages, name="transformer")(shrunk, train)
        return [
            resize(x, [n // stride for n in sides])
            for x, stride in zip(outputs, self.strides, strict=True)
        ]

    @classmethod
    def from_torch(cls, tensors: Tensors) -> Variables:
        names = {"patches": "patch_embed.proj", "layer_norm": "norm"}
        names |= {"positions": "pos_embed", "class_token": "cls_token"}
        parts = {
            "first_layer_norm": "norm1",
            "qkv": "attn.qkv",
            "project": "attn.proj",
            "first_gain": "ls1.gamma",
            "second_layer_norm": "norm2",
            "mlp/widen": "mlp.fc1",
            "mlp/narrow": "mlp.fc2",
            "second_gain": "ls2.gamma",
        }
        for i in range(_DEPTH):
            names |= {f"block{i}/{ours}": f"blocks.{i}.{theirs}" for ours, theirs in parts.items()}
        names = {f"transformer/{ours}": theirs for ours, theirs in names.items()}
        return convert_layers(tensors, names, cls.__name__, classifier=("head.",))
