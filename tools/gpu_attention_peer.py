"""Times PyTorch's attention kernels on the shapes of bench/kernels/cases.c, to set our ladder beside them."""

import importlib
from typing import Any

torch: Any = importlib.import_module("torch")  # by name, so that checking this file needs no PyTorch
choice: Any = importlib.import_module("torch.nn.attention")

HEADS = 32
RUNS = 10


def seconds_per_call(tokens: int, head_size: int) -> float:
    q, k, v = (torch.rand(1, HEADS, tokens, head_size, device="cuda", dtype=torch.bfloat16) * 2 - 1 for _ in range(3))
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.nn.functional.scaled_dot_product_attention(q, k, v)
    start.record()
    for _ in range(RUNS):
        torch.nn.functional.scaled_dot_product_attention(q, k, v)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / RUNS


def main() -> None:
    print(f"PyTorch {torch.__version__}")
    for tokens, head_size in (4096, 128), (4096, 64), (16384, 128):
        print(f"\nattention: {tokens} tokens, {HEADS} heads of {head_size}")
        for backend in "FLASH_ATTENTION", "CUDNN_ATTENTION":
            try:
                with choice.sdpa_kernel(getattr(choice.SDPBackend, backend)):
                    seconds = seconds_per_call(tokens, head_size)
            except RuntimeError as error:
                print(f"  {backend:28}left out: {error}")
            else:
                flops = 4 * tokens * tokens * HEADS * head_size
                print(f"  {backend:28}{seconds * 1e3:9.3f} ms {flops / seconds / 1e12:8.1f} TFLOP/s")


if __name__ == "__main__":
    main()
