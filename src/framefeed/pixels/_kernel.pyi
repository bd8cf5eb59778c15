from typing import Any, NewType

Plan = NewType("Plan", object)

# size, crop start, crop length, outputs, reversed, log2 of the chroma subsampling, Upsampling
Axis = tuple[int, float, float, int, bool, int, int]
# a weight for each plane, offset, scale, bias
Channel = tuple[float, float, float, float, float, float]
# Channel's first four numbers for HDR red, green and blue, and the float32 tables
Tone = tuple[Any, ...]

def plan(
    x: Axis,
    y: Axis,
    transposed: bool,
    bicubic: bool,
    planes: int,
    depth: int,
    channels: tuple[Channel, ...],
    out_type: int,
    channel_stride: int,  # in elements; 0 interleaves the channels
    portable: bool,
    tone: Tone = ...,  # with it, `channels` weigh the SDR green, blue and red
    /,
) -> Plan: ...
def run(plan: Plan, out: Any, offset: int, /, *planes_and_strides: Any) -> None: ...
def squared_error(first: Any, second: Any, /) -> int: ...
def has_avx2() -> bool: ...
