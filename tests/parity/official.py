"""One run of the official distilled pipeline (ltx-core and ltx-pipelines 1.2.0), with its insides recorded.

The package assumes bfloat16, a GPU and the released widths. The patches here lift those assumptions, and none touches
its arithmetic. Only later_changes.py does that.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from later_changes import later_changes
from ltx_core.conditioning import ConditioningItemAttentionStrengthWrapper
from ltx_core.loader.single_gpu_model_builder import SingleGPUModelBuilder
from ltx_core.model.audio_vae import audio_vae, vocoder
from ltx_core.text_encoders.gemma.encoders import base_encoder
from ltx_core.tiling import DimensionSizeConfig, TileSizeConfig
from ltx_core.types import LatentState, VideoLatentShape
from ltx_pipelines import distilled
from ltx_pipelines.utils import blocks, helpers
from ltx_pipelines.utils.args import ImageConditioningInput
from ltx_pipelines.utils.model_paths import ModelPaths
from ltx_pipelines.utils.samplers import euler_denoising_loop
from ltx_pipelines.utils.types import AutoDuration, DenoisedLatentResult, Denoiser, ModalitySpec
from safetensors import safe_open

Tensors = dict[str, torch.Tensor]
States = tuple[LatentState, LatentState]  # video and audio
Loop = Callable[..., States]

UNUSED_WEIGHTS = {"mel_stft.stft_fn.inverse_basis"}  # by the official code too


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--prompt")
    parser.add_argument("--decoder")
    for size in "--width", "--height", "--num-frames":
        parser.add_argument(size, type=int)
    parser.add_argument("--frame-rate", type=float)
    parser.add_argument("--auto-duration", type=float, nargs=2)
    parser.add_argument("--image", nargs=4, action="append", default=[])
    tiles = parser.add_mutually_exclusive_group(required=True)
    tiles.add_argument("--decode-tile", type=int, nargs=4)
    tiles.add_argument("--no-decode-tiles", action="store_true")
    return parser.parse_args(argv)


@contextmanager
def adjusted(dtype: torch.dtype, latent_channels: int, guide_attention: float) -> Iterator[None]:
    official_build = SingleGPUModelBuilder.build

    def build(builder: SingleGPUModelBuilder, device: torch.device, **_: object) -> torch.nn.Module:
        model = official_build(builder, device, dtype)
        missing = {name for name, value in model.state_dict().items() if value.is_meta} - UNUSED_WEIGHTS
        assert not missing, f"the official code wants weights that we never asked for: {missing}"
        return model.float() if isinstance(model, vocoder.VocoderWithBWE) else model  # as autocast has it on a GPU

    def weighted_guide(**arguments: object) -> object:
        guide = official_guide(**arguments)
        return guide if guide_attention == 1 else ConditioningItemAttentionStrengthWrapper(guide, guide_attention)

    official_guide = helpers.VideoConditionByKeyframeIndex
    official_statistics = audio_vae.PerChannelStatistics
    narrow_shape = partial(VideoLatentShape.from_pixel_shape, latent_channels=latent_channels)
    patches = [
        (distilled, "torch", SimpleNamespace(**vars(torch) | {"bfloat16": dtype})),  # the pipeline names its type
        (SingleGPUModelBuilder, "build", build),
        (VideoLatentShape, "from_pixel_shape", narrow_shape),
        (audio_vae, "PerChannelStatistics", lambda **_: official_statistics()),  # one for each value of a token
        (base_encoder, "build_gemma_processor", lambda *_: None),  # only the prompt enhancer uses it
        (helpers, "VideoConditionByKeyframeIndex", weighted_guide),  # no official flag sets the weight
    ]
    with later_changes(), ExitStack() as stack:
        for target in patches:
            stack.enter_context(patch.object(*target))
        yield


@contextmanager
def recorded_noise() -> Iterator[list[torch.Tensor]]:
    """Makes the seeded draws equal in both precisions, and exact in bfloat16."""
    randn, generator = torch.randn, torch.Generator().manual_seed(0)
    draws: list[torch.Tensor] = []

    def draw(*shape: object, **options: object) -> torch.Tensor:
        if "generator" not in options:  # a weight's first value, which the checkpoint replaces
            return randn(*shape, **options)
        draws.append(randn(*shape, generator=generator).bfloat16())
        return draws[-1].to(options["device"], options["dtype"])

    with patch.object(torch, "randn", draw):
        yield draws


@contextmanager
def recorded_latents() -> Iterator[Tensors]:
    """Names the latents as `ltx2 generate --dump` does."""
    latents: Tensors = {}
    stages = iter(["stage1", "stage2"])
    official_stage = blocks.DiffusionStage.__call__

    def keep(name: str, video: torch.Tensor, audio: torch.Tensor) -> None:
        latents.update({f"{name}.video": video.clone(), f"{name}.audio": audio.clone()})

    def watch_loop(stage: str, loop: Loop, denoiser: Denoiser, sigmas: torch.Tensor, **rest: object) -> States:
        def watch_step(
            model: object, video: LatentState, audio: LatentState, sigmas: torch.Tensor, step: int
        ) -> tuple[DenoisedLatentResult, DenoisedLatentResult]:
            keep(f"{stage}.step{step - 1:02}" if step else f"{stage}.start", video.latent, audio.latent)
            predictions = denoiser(model, video, audio, sigmas, step)
            if step == 0:
                keep(f"{stage}.first_x0", *(prediction.denoised for prediction in predictions))
            return predictions

        video, audio = loop(denoiser=watch_step, sigmas=sigmas, **rest)
        keep(f"{stage}.step{len(sigmas) - 2:02}", video.latent, audio.latent)
        return video, audio

    def watch_stage(self: object, video: ModalitySpec, loop: Loop = euler_denoising_loop, **rest: object) -> States:
        if video.initial_latent is not None:
            latents["upscaled.latent"] = video.initial_latent.clone()
        states = official_stage(self, video=video, loop=partial(watch_loop, next(stages), loop), **rest)
        latents.update({"out.video_latent": states[0].latent, "out.audio_latent": states[1].latent})
        return states

    with patch.object(blocks.DiffusionStage, "__call__", watch_stage):
        yield latents


def file_in(models: Path, pattern: str) -> str:
    [path] = models.glob(f"{pattern}.safetensors")
    return str(path)


def video_vae_in(models: Path, decoder: str) -> str:
    return file_in(models, "*video-vae-conv-bf16" if decoder == "conv" else "*video-vae-bf16")


def open_pipeline(models: Path, decoder: str, device: str) -> distilled.DistilledPipeline:
    file = partial(file_in, models)
    paths = ModelPaths.from_split(
        transformer_path=file("*transformer*"),
        text_encoder_path=file("gemma*"),
        video_vae_path=video_vae_in(models, decoder),
        audio_vae_path=file("*audio-vae*"),
        duration_head_path=file("*duration-head*"),
    )
    return distilled.DistilledPipeline(paths, file("*upscaler*"), loras=[], device=torch.device(device))


def latent_channels_of(models: Path) -> int:
    with safe_open(next(models.glob("*video-vae*.safetensors")), "pt") as vae:
        return len(vae.get_tensor("per_channel_statistics.mean-of-means"))


def tiling_of(pixels: int, pixel_overlap: int, frames: int, frame_overlap: int) -> TileSizeConfig:
    side = DimensionSizeConfig(pixels, pixel_overlap)
    return TileSizeConfig(frames=DimensionSizeConfig(frames, frame_overlap), height=side, width=side)


@torch.inference_mode()
def run_official(
    models: Path, argv: list[str], guide_attention: float, dtype: torch.dtype, device: str = "cpu"
) -> tuple[Tensors, list[torch.Tensor]]:
    """Runs a job that is given in the flags of `ltx2 generate`. Returns its results in float32, and its draws."""
    job = parse(argv)
    images = [ImageConditioningInput(path, int(at), float(strength), int(crf)) for path, at, strength, crf in job.image]
    with (
        adjusted(dtype, latent_channels_of(models), guide_attention),
        recorded_noise() as draws,
        recorded_latents() as results,
    ):
        chunks, sound, _, _ = open_pipeline(models, job.decoder, device)(
            prompt=job.prompt,
            seed=0,
            height=job.height,
            width=job.width,
            frame_rate=job.frame_rate,
            images=images,
            num_frames=job.num_frames or AutoDuration(*job.auto_duration),
            tiling_config=tiling_of(*job.decode_tile) if job.decode_tile else None,
        )
        results.update({"out.frames": torch.cat(list(chunks)), "out.waveform": sound.waveform})
    return {name: value.float() for name, value in results.items()}, draws
