"""The convolutional video decoder of src/model/video_vae.c. Its first layer is 3x3, and the rest are centre taps."""

from torch import Tensor
from torch.nn import functional

from .latents import CHANNELS
from .patches import PATCH_CHANNELS, Stride, ballasted, child_towards, children, draw_all_blocks, pixel_losses
from .training import Losses, Part
from .weights import Tensors, Weights, as_kernel, neighbours, padded, rms_norm

WIDTH, FIRST_BLOCKS, LAST_BLOCKS = 64, 1, 3
STRIDES: list[Stride] = [(2, 1, 1), (1, 2, 2), (2, 1, 1), (1, 2, 2), (2, 2, 2)]


def residual_blocks(weights: Weights, x: Tensor, count: int) -> Tensor:
    for index in range(count):
        block = weights.within(f"res_blocks.{index}")
        h = block.linear("conv1.conv", functional.silu(rms_norm(x)), WIDTH, gain=3)
        x = x + block.linear("conv2.conv", functional.silu(rms_norm(h)), WIDTH, gain=0.3)
    return x


def losses(weights: Weights) -> Losses:
    def trunk(latent: Tensor) -> Tensor:
        x = ballasted(weights, "conv_in.conv", neighbours(latent), WIDTH)
        return residual_blocks(weights.within("up_blocks.0"), x, FIRST_BLOCKS)

    blocks = draw_all_blocks(trunk)
    x = blocks.features
    for level, stride in enumerate(STRIDES):
        x = children(weights, f"up_blocks.{level + 1}.conv.conv", x, stride)
        if level < len(STRIDES) - 1:
            x = x[child_towards(blocks.place, STRIDES, level)]
    x = residual_blocks(weights.within(f"up_blocks.{len(STRIDES) + 1}"), x.contiguous(), LAST_BLOCKS)
    return pixel_losses(weights.linear("conv_out.conv", functional.silu(rms_norm(x)), PATCH_CHANNELS), blocks)


def start_on_own_cell(weights: Weights) -> None:
    taps = weights["conv_in.conv.weight"].unflatten(1, (9, -1))
    taps.mul_(0.05)[:, 4] *= 60


def stored(weights: Weights) -> Tensors:
    tensors = weights.tensors()
    first = padded(as_kernel(tensors["conv_in.conv.weight"], frame=1, spatial=True), WIDTH, CHANNELS)
    tensors = {name: as_kernel(value, frame=1) if value.ndim == 2 else value for name, value in tensors.items()}
    return tensors | {"conv_in.conv.weight": first}


CONV_DECODER = Part(losses, steps=3500, rate=6e-3, prepare=start_on_own_cell)
