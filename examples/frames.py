"""Gets a clip's frames into Python, through the shared library and ctypes alone.

usage: python3 frames.py PATH/TO/libltx2.so PROMPT...

Each prompt is a job on one engine, so the model is loaded once.
"""

import ctypes
import sys
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_int64, c_void_p

ON_FRAME = CFUNCTYPE(c_bool, c_void_p, c_int64, c_int64, c_void_p)

ltx2 = ctypes.CDLL(sys.argv[1])
ltx2.ltx2_engine_open.restype = c_void_p


def generate(engine: c_void_p, *flags: str) -> list[bytes]:
    """Takes the flags of `ltx2 generate`. Each frame is rows of red, green and blue bytes."""
    frames: list[bytes] = []

    def keep(rgb: int, width: int, height: int, _: int) -> bool:
        frames.append(ctypes.string_at(rgb, width * height * 3))  # a copy, since the library reuses its own
        return True

    arguments = (c_char_p * (len(flags) + 1))(*(flag.encode() for flag in flags), None)
    message = ctypes.create_string_buffer(1000)
    if ltx2.ltx2_generate_flags(engine, arguments, None, ON_FRAME(keep), None, message, c_int64(len(message))) != 0:
        raise RuntimeError(message.value.decode(errors="replace"))
    return frames


engine = c_void_p(ltx2.ltx2_engine_open())
for prompt in sys.argv[2:]:
    frames = generate(engine, "--prompt", prompt)
    red, green, blue = (sum(frames[0][colour::3]) * 3 // len(frames[0]) for colour in range(3))
    print(f"{prompt}: {len(frames)} frames, of which the first has the mean colour ({red}, {green}, {blue})")
ltx2.ltx2_engine_close(engine)
