"""The video encoder of src/model/video_vae.c. The pipeline gives it single images, so that is all it learns."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .latents import CELL_PIXELS, CHANNELS, OFFSETS, VIDEO_CHANNELS, VIDEO_GAIN, still_latent
from .patches import DEVIATION, PATCH_CHANNELS
from .scenes import BACKGROUND, FRAME_RATE, FRAMES, cell_centres, centres, draw_scenes, paint
from .training import Losses, Part
from .weights import Tensors, Weights, as_kernel, neighbours, padded, rms_norm, root_mean_square

FIRST_WIDTH, HIDDEN = 16, 48  # of the 128 that are stored
IMAGES = {64: 8, 128: 10, 160: 3, 320: 1}  # in a step, by size
EMPTY_PATCH = (2 * torch.tensor(BACKGROUND) - 1).repeat_interleave(16)


def halve(weights: Weights, x: Tensor) -> Tensor:
    """An image is paired with itself in time, so each of the layer's outputs appears twice."""
    weights.parameter("conv.conv.bias", lambda: 0.3 * torch.randn(CHANNELS // 8))
    h = weights.linear("conv.conv", x, CHANNELS // 8).unflatten(1, (-1, 2)).unflatten(3, (-1, 2))
    h = h.permute(0, 1, 3, 5, 2, 4).flatten(-2).repeat(1, 1, 1, 1, 2).flatten(-2)
    means = functional.avg_pool2d(x.movedim(3, 1), 2).movedim(1, 3)
    return h + functional.pad(means, (0, CHANNELS - x.shape[-1]))


def residual_block(level: Weights, x: Tensor, taps: Callable[[Tensor], Tensor]) -> Tensor:
    h = level.linear("res_blocks.0.conv1.conv", taps(functional.silu(rms_norm(x))), HIDDEN)
    return x + level.linear("res_blocks.0.conv2.conv", taps(functional.silu(rms_norm(h, CHANNELS))), CHANNELS, gain=0.3)


def encode(weights: Weights, pixels: Tensor) -> Tensor:
    patches = pixels.unflatten(1, (-1, 4)).unflatten(3, (-1, 4)).permute(0, 1, 3, 5, 4, 2).flatten(3)
    levels = [weights.within(f"down_blocks.{index}") for index in range(5)]
    x = halve(levels[0], weights.linear("conv_in.conv", patches - EMPTY_PATCH, FIRST_WIDTH))
    x = residual_block(levels[1], x, lambda cell: cell)  # tells straight edges from round ones
    x = halve(levels[3], halve(levels[2], x))
    x = residual_block(levels[4], x, neighbours)  # tells the cells round about
    return weights.linear("conv_out.conv", neighbours(functional.silu(rms_norm(x))), VIDEO_CHANNELS) / DEVIATION


def losses(weights: Weights) -> Losses:
    result = {}
    for side, count in IMAGES.items():
        scenes, frame = draw_scenes(count), int(torch.randint(FRAMES, ()))
        offsets = cell_centres(side) - centres(scenes, torch.tensor([frame / FRAME_RATE]))[:, None]
        pixels = paint(scenes.colour[:, None, None], scenes.shape[:, None, None], offsets, side)
        pixels += 0.02 * torch.randn(count, 1, 1, 3)  # H.264 shifts colours a little
        latent = still_latent(scenes, frame, side // CELL_PIXELS)[:, 0]
        error = encode(weights, pixels) - latent
        near = latent[..., :OFFSETS].abs().amax(-1, keepdim=True) < 2 * VIDEO_GAIN  # these cells draw the shape
        result[f"side{side}"] = root_mean_square(error * (0.3 + near), (1, 2, 3)).mean()
    return result


def stored(weights: Weights) -> Tensors:
    tensors = weights.tensors()
    tensors["conv_in.conv.bias"] = tensors["conv_in.conv.bias"] - tensors["conv_in.conv.weight"] @ EMPTY_PATCH
    for name, value in tensors.items():
        first, last, in_block = "conv_in" in name, "conv_out" in name, "res_blocks" in name
        outputs = CHANNELS + last if first or last or in_block else len(value)  # the one more is a variance
        if value.ndim == 2:
            kernel = as_kernel(value, frame=2, spatial=last or "down_blocks.4" in name)
            tensors[name] = padded(kernel, outputs, PATCH_CHANNELS if first else CHANNELS)
        else:
            tensors[name] = padded(value, outputs)
    return tensors


ENCODER = Part(losses, steps=1500, rate=5e-3)
