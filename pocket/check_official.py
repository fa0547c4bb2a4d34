"""Runs the pocket model through the official pipeline and through build/ltx2, in float32 and with the same noise.

Prints their distances, and fails if one is over the limit. pocket/README.md says how to run this.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import official
import torch
from ltx_pipelines.distilled import DistilledPipeline
from ltx_pipelines.utils.model_paths import ModelPaths
from safetensors.torch import load_file, save_file

LIMIT = 5e-4
GUIDE_ATTENTION = 0.5
CLIP = "--width 128 --height 128 --num-frames 25 --frame-rate 24 --no-decode-tiles"
JOBS = {
    "A red ball bounces.": "--decoder diffusion",
    "a green square sliding right": "--decoder conv --image pocket/guide.png 12 0.9 0",
}


def open_pipeline(models: Path, decoder: str, device: str) -> DistilledPipeline:
    """The pocket model has no duration head, which `official.open_pipeline` would look for."""
    file = partial(official.file_in, models)
    paths = ModelPaths.from_split(
        transformer_path=file("*transformer*"),
        text_encoder_path=file("gemma*"),
        video_vae_path=official.video_vae_in(models, decoder),
        audio_vae_path=file("*audio-vae*"),
    )
    return DistilledPipeline(paths, file("*upscaler*"), loras=[], device=torch.device(device))


def distances(models: Path, argv: list[str]) -> dict[str, float]:
    with patch.object(official, "open_pipeline", open_pipeline):
        theirs, draws = official.run_official(models, argv, GUIDE_ATTENTION, torch.float32)
    with tempfile.TemporaryDirectory() as folder:
        noise, dump = f"{folder}/noise.safetensors", f"{folder}/dump.safetensors"
        save_file({f"noise.{index:03}": draw for index, draw in enumerate(draws)}, noise)
        flags = ["--model", str(models), "--precision", "f32", "--noise", noise, "--dump", dump]
        if "--image" in argv:
            flags += ["--guide-attention", str(GUIDE_ATTENTION)]
        subprocess.run(["build/ltx2", "generate", *argv, *flags], check=True)
        ours = load_file(dump)
        centres = {name: 0.5 if name == "out.frames" else 0 for name in theirs}
        return {name: float((ours[name] - x).norm() / (x - centres[name]).norm()) for name, x in theirs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="?", default=Path("pocket/weights"))
    models, agree = parser.parse_args().models, True
    for prompt, flags in JOBS.items():
        found = distances(models, ["--prompt", prompt, *CLIP.split(), *flags.split()])
        agree &= all(distance <= LIMIT for distance in found.values())
        frames, waveform = found.pop("out.frames"), found.pop("out.waveform")
        print(f"{flags}: {len(found)} latents up to {max(found.values()):.1e}, {frames=:.1e}, {waveform=:.1e}")
    sys.exit(0 if agree else f"The two pipelines differ by more than {LIMIT}.")


if __name__ == "__main__":
    main()
