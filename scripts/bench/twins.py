"""Our networks and losses again in PyTorch: the benchmark's peers, and oracles for the tests."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


def _block(conv: nn.Module) -> nn.Sequential:
    norm = nn.BatchNorm2d if conv.weight.ndim == 4 else nn.BatchNorm3d
    return nn.Sequential(conv, norm(conv.out_channels), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1, _ = _block(nn.Conv2d(before, after, 3, stride, 1, bias=False))
        self.conv2, self.bn2, _ = _block(nn.Conv2d(after, after, 3, 1, 1, bias=False))
        self.downsample = nn.Identity()
        if stride > 1:
            self.downsample = _block(nn.Conv2d(before, after, 1, stride, bias=False))[:2]

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class _Decoder(nn.Sequential):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        narrow = before // 4
        self.conv1, self.norm1, self.relu1 = _block(nn.Conv2d(before, narrow, 1))
        self.deconv2, self.norm2, self.relu2 = _block(nn.ConvTranspose2d(narrow, narrow, 4, 2, 1))
        self.conv3, self.norm3, self.relu3 = _block(nn.Conv2d(narrow, after, 1))


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv4 = (_block(nn.Conv2d(width, width, 1)) for _ in range(3))
        self.conv3 = nn.Sequential(nn.Conv2d(width, width, 1), nn.Softmax(1))

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        summary = self.conv1(high.mean((2, 3), True)) + self.conv2(low.mean((2, 3), True))
        return high.addcmul(self.conv4(low), self.conv3(summary))


class RAUNet(nn.Module):
    """`RAUNet(project=True)`. Its layers have the names that the authors' release saves."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        widths = (64, 64, 128, 256, 512)
        self.firstconv, self.firstbn, _ = _block(nn.Conv2d(3, 64, 7, 2, 3, bias=False))
        for k, count in enumerate((3, 4, 6, 3), 1):
            blocks = [_Residual(widths[k - (i == 0)], widths[k]) for i in range(count)]
            self.add_module(f"encoder{k}", nn.Sequential(*blocks))
            self.add_module(f"decoder{k}", _Decoder(widths[k], widths[k - 1]))
        self.gau1, self.gau2, self.gau3 = map(_Attention, widths[1:4])
        self.finaldeconv1 = nn.ConvTranspose2d(64, 32, 3, 2)
        self.finalconv2 = nn.Conv2d(32, 32, 3)
        self.finalconv3 = nn.Conv2d(32, num_classes, 2, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        stages = [functional.max_pool2d(self.firstbn(self.firstconv(x)).relu_(), 3, 2, 1)]
        for k in (1, 2, 3, 4):
            stages.append(self.get_submodule(f"encoder{k}")(stages[-1]))
        x = self.decoder4(stages[4])
        for k in (3, 2, 1):
            x = self.get_submodule(f"decoder{k}")(self.get_submodule(f"gau{k}")(x, stages[k]))
        return self.finalconv3(self.finalconv2(self.finaldeconv1(x).relu_()).relu_())


class _Unit(nn.Module):
    def __init__(self, before: int, width: int, num_classes: int) -> None:
        super().__init__()
        self.proj = _block(nn.Conv3d(before, width, 3, padding=1, bias=False))
        self.sup = nn.Conv3d(width, num_classes, 1)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        x = self.proj(torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0])
        return x, self.sup(x)


class ResUNet(nn.Module):
    """`ResUNet(depth=1)` for volumes of one channel."""

    def __init__(self, num_classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.pre, self.post, self.down, self.up = (nn.ModuleList() for _ in range(4))
        for k, width in enumerate(widths):
            coarsest = k + 1 == len(widths)
            self.pre.append(_Unit(width + num_classes if k else 1, width, num_classes))
            self.post.append(_Unit(width * (2 - coarsest) + num_classes, width, num_classes))
            if not coarsest:
                self.down.append(_block(nn.Conv3d(width, widths[k + 1], 2, 2, bias=False)))
                self.up.append(_block(nn.ConvTranspose3d(widths[k + 1], width, 2, 2, bias=False)))

    def forward(self, x: Tensor) -> Tensor:
        h, a = self.pre[0](x)
        scales = [(h, a, a)]
        for down, pre in zip(self.down, self.pre[1:], strict=True):
            h, _, total = scales[-1]
            odd = [end for n in reversed(h.shape[2:]) for end in (0, n % 2)]
            red = functional.avg_pool3d(total, 2, ceil_mode=True)
            h, a = pre(down(functional.pad(h, odd) if any(odd) else h), red)
            scales.append((h, a, red + a))
        h, a, total = scales.pop()
        p, b = self.post[-1](h, total)
        blue = a + b
        for k, (h, a, total) in reversed(list(enumerate(scales))):
            inside = (..., *map(slice, h.shape[2:]))
            up = functional.interpolate(blue, scale_factor=2, mode="trilinear")[inside]
            p, b = self.post[k](h, self.up[k](p)[inside], total + up)
            blue = up + a + b
        return blue

    def load_flax(self, weights: Mapping[str, np.ndarray]) -> None:
        """Takes the weights of the original, by their paths."""

        def put(tensor: Tensor, path: str, *axes: int) -> None:
            tensor.data.copy_(torch.tensor(np.transpose(weights[path], axes or None)))

        for group in ("pre", "post", "down", "up"):
            for k, block in enumerate(self.get_submodule(group)):
                name, channels = f"{group}{k}", (3, 4) if group == "up" else (4, 3)
                if isinstance(block, _Unit):
                    put(block.sup.weight, f"params/{name}/sup/kernel", *channels, 0, 1, 2)
                    put(block.sup.bias, f"params/{name}/sup/bias")
                    block, name = block.proj, f"{name}/proj/ConvBlock_0"
                conv, norm, _ = block
                put(conv.weight, f"params/{name}/conv/kernel", *channels, 0, 1, 2)
                put(norm.weight, f"params/{name}/norm/scale")
                put(norm.bias, f"params/{name}/norm/bias")
                put(norm.running_mean, f"batch_stats/{name}/norm/mean")
                put(norm.running_var, f"batch_stats/{name}/norm/var")


def cel_dice(logits: Tensor, labels: Tensor, alpha: float = 0.2) -> Tensor:
    """`losses.cel_dice`, for logits whose classes come second."""
    log_p = logits.float().log_softmax(1)
    own, flat, zeros = log_p.gather(1, labels[:, None]).flatten(), labels.flatten(), log_p.new_zeros
    overlap = zeros(log_p.shape[1]).index_add(0, flat, own.exp())
    actual = zeros(log_p.shape[1]).index_add(0, flat, torch.ones_like(own))
    predicted = log_p.exp().sum([0, *range(2, log_p.ndim)])
    log_dice = ((2 * overlap + 1e-6) / (predicted + actual + 1e-6)).log()[1:]
    present = actual[1:] > 0
    return -(1 - alpha) * own.mean() - alpha * (log_dice * present).sum() / present.sum().clamp(1)


def entropy_weighted(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """`losses.cross_entropy` with pixel weights."""
    each = functional.cross_entropy(logits.float(), labels, reduction="none")
    return (each * weights).sum() / weights.sum()
