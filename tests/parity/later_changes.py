"""Makes version 1.2.0 of the official package compute what version 1.6.1 does, without editing it.

Three changes between the two move the results of the pipelines that ltx2.c has. docs/parity.md lists them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import torch
from ltx_core.components.guiders import MultiModalGuider
from ltx_core.model.transformer.attention import Attention
from ltx_core.types import LatentState
from ltx_pipelines.distilled import DistilledPipeline
from ltx_pipelines.utils import denoisers


@contextmanager
def ancestral_second_stage() -> Iterator[None]:
    """Since 1.4.0, the distilled pipeline gives both stages the sampler that it gave only the first."""
    official = DistilledPipeline.__call__

    def call(pipeline: DistilledPipeline, *, seed: int, **job: object) -> object:
        stage = pipeline.stage
        sampler = pipeline._stage_1_sampler_kwargs(seed + 10000)  # so that the second stage has noise of its own
        with patch.object(pipeline, "stage", lambda **given: stage(**sampler | given)):
            return official(pipeline, seed=seed, **job)

    with patch.object(DistilledPipeline, "__call__", call):
        yield


@contextmanager
def ungated_bypass() -> Iterator[None]:
    """Since 1.6.0, a pass in which STG bypasses an attention bypasses its gates too."""
    official = Attention.forward

    def forward(layer: Attention, *inputs: torch.Tensor, **options: torch.Tensor | bool | None) -> torch.Tensor:
        attends = 0 if options.get("all_perturbed") else options.get("perturbation_mask")  # 1 or 0 for each pass
        if attends is None:
            return official(layer, *inputs, **options)
        gate = layer.gated_attention_function

        def gate_those_that_attend(x: torch.Tensor, mixed: torch.Tensor, module: Attention) -> torch.Tensor:
            return torch.where(torch.as_tensor(attends, device=x.device) != 0, gate(x, mixed, module), mixed)

        with patch.object(layer, "gated_attention_function", gate_those_that_attend):
            return official(layer, *inputs, **options)

    with patch.object(Attention, "forward", forward):
        yield


def rescaled_over(state: LatentState, guider: MultiModalGuider) -> MultiModalGuider:
    """The same guider, but that it measures the deviations of only those tokens of `state` that are being denoised."""
    share, pushing = guider.params.rescale_scale, replace(guider, params=replace(guider.params, rescale_scale=0))
    denoised = state.denoise_mask[..., 0] != 0

    class Guider(MultiModalGuider):
        def calculate(self, plain: torch.Tensor, *others: torch.Tensor | float) -> torch.Tensor:
            guided = pushing.calculate(plain.float(), *others)
            if share != 0 and guided[denoised].numel() > 1:
                guided = guided * (share * (plain.float()[denoised].std() / guided[denoised].std()) + (1 - share))
            return guided.to(plain.dtype)

    return Guider(guider.params, guider.negative_context)


@contextmanager
def masked_rescale() -> Iterator[None]:
    """Since 1.6.0, the tokens that an image holds have no say in guidance's rescale."""
    official: Callable[..., object] = denoisers._guided_denoise

    def denoise(
        transformer: object,
        video_state: LatentState,
        audio_state: LatentState,
        sigma: torch.Tensor,
        video_guider: MultiModalGuider,
        audio_guider: MultiModalGuider,
        **rest: object,
    ) -> object:
        guiders = rescaled_over(video_state, video_guider), rescaled_over(audio_state, audio_guider)
        return official(transformer, video_state, audio_state, sigma, *guiders, **rest)

    with patch.object(denoisers, "_guided_denoise", denoise):
        yield


@contextmanager
def later_changes() -> Iterator[None]:
    with ancestral_second_stage(), ungated_bypass(), masked_rescale():
        yield
