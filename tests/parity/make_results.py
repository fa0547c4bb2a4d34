"""Runs the official pipelines on our synthetic checkpoints, and stores the results for tests/parity.c.

Each job runs twice with the same noise. The float32 run gives the results. The bfloat16 run, which is how the official
code normally computes, gives the distance that rounding alone explains. docs/parity.md says how to run this.
"""

import argparse
import contextlib
import json
from pathlib import Path
from typing import NamedTuple

import torch
from official import run_official
from official_guided import PIPELINES, run_official_guided
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file


class Job(NamedTuple):
    name: str
    prompt: str
    flags: str  # those of `ltx2 generate`
    guide_attention: float = 1
    pipeline: str = "distilled"


# The clips are tiny because the results are committed.
JOBS = [
    Job(
        "conv_tiles_with_images",
        "A heron lifts off a misty river, and its wings beat twice.",
        "--decoder conv --width 128 --height 64 --num-frames 17 --frame-rate 48 --decode-tile 64 32 16 8"
        " --image picture.png 0 0.9 0 --image picture.png 12 0.7 0",
        guide_attention=0.3,
    ),
    Job(
        "diffusion_with_predicted_length",
        "  Rain drums on a café's awning. 雨\n",
        "--decoder diffusion --width 64 --height 64 --auto-duration 0.1 4 --frame-rate 12 --no-decode-tiles",
    ),
    Job(
        "two_stage_with_skipped_steps",
        "A bell swings.",
        "--width 128 --height 64 --num-frames 9 --frame-rate 48 --num-inference-steps 5 --max-batch-size 4"
        " --video-stg-blocks 0 --audio-stg-blocks 0 1 --video-skip-step 1 --audio-skip-step 2"
        " --lora lora.safetensors -0.5 --distilled-lora lora.safetensors",
        pipeline="two-stage",
    ),
    Job(
        "hq_with_images",
        "A kettle whistles.",
        "--width 128 --height 64 --num-frames 9 --frame-rate 48 --num-inference-steps 4 --negative-prompt blurry"
        " --audio-skip-step 1 --image picture.png 0 0.9 0 --image picture.png 8 1 0 --image picture.png 5 0.7 0"
        " --distilled-lora lora.safetensors",
        pipeline="two-stage-hq",
    ),
]


def write_picture(path: Path) -> None:
    """Coloured noise, of a size that each stage must both scale and crop."""
    pixels = torch.randint(256, (37, 53, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    Image.fromarray(pixels.numpy()).save(path)


def write_lora(path: Path, models: Path) -> None:
    """For a few layers of different kinds, each with a rank of its own."""
    layers = ["proj_out", "audio_patchify_proj", "av_ca_a2v_gate_adaln_single.linear"]
    layers += [f"transformer_blocks.0.{name}" for name in ("attn1.to_v", "attn2.to_gate_logits", "audio_ff.net.2")]
    generator, tensors = torch.Generator().manual_seed(0), {}
    with safe_open(next(models.glob("*transformer*")), "pt") as model:
        for rank, layer in enumerate(layers, 1):
            outputs, inputs = model.get_slice(f"model.diffusion_model.{layer}.weight").get_shape()
            for half, shape in ("A", (rank, inputs)), ("B", (outputs, rank)):
                values = torch.randn(shape, generator=generator) * 0.7 / shape[1] ** 0.5
                tensors[f"diffusion_model.{layer}.lora_{half}.weight"] = values.bfloat16()
    save_file(tensors, path)


def distance(name: str, got: torch.Tensor, want: torch.Tensor) -> float:
    centre = 0.5 if name == "out.frames" else 0
    return float(f"{(got - want).norm() / (want - centre).norm():.2g}")


def make_case(job: Job, models: Path) -> dict[str, object]:
    """Writes the case's tensors, and returns its entry in cases.json."""
    argv, file = ["--prompt", job.prompt, *job.flags.split()], f"{job.name}.safetensors"

    def run(dtype: torch.dtype) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
        if job.pipeline in PIPELINES:
            return run_official_guided(models, job.pipeline, argv, dtype)
        return run_official(models, argv, job.guide_attention, dtype)

    (results, draws), (rounded, _) = run(torch.float32), run(torch.bfloat16)
    tensors = {key: {"bf16": distance(key, rounded[key], value)} for key, value in results.items()}

    if "out.frames" in results:
        results["out.frames"] = results["out.frames"].half()
    noise = {f"noise.{index:03}": draw for index, draw in enumerate(draws)}
    save_file({key: value.contiguous() for key, value in (results | noise).items()}, file)
    settings = {"argv": argv, "keyframe_attention_strength": job.guide_attention}
    if job.pipeline in PIPELINES:
        settings |= {"pipeline": PIPELINES[job.pipeline].__name__, "argv": [*argv, "--decoder", "conv"]}
    return {"file": file, "settings": settings, "tensors": tensors}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that `build/write-synthetic tiny` wrote")
    parser.add_argument("names", nargs="*", help="the cases to make again; by default all")
    arguments = parser.parse_args()
    models, names = arguments.models.resolve(), arguments.names
    with contextlib.chdir(Path(__file__).parent):
        write_picture(Path("picture.png"))
        write_lora(Path("lora.safetensors"), models)
        cases = json.loads(Path("cases.json").read_text()) if names else {}
        cases |= {job.name: make_case(job, models) for job in JOBS if not names or job.name in names}
        Path("cases.json").write_text(json.dumps(cases, indent=1) + "\n")


if __name__ == "__main__":
    main()
