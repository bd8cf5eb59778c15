"""Field-coded H.264, which no encoder at hand writes: each field is a picture of raw samples."""

import re


def _golomb(value: int) -> str:
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def _bytes(bits: str) -> bytes:
    bits = bits.replace(" ", "")
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def _unit(header: int, content: bytes) -> bytes:
    return b"\0\0\0\1" + bytes([header]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", content)


def _picture(number: int, structure: str) -> bytes:
    """A whole frame, or its top or bottom field, with one macroblock for every 16 rows."""
    is_second = structure == "bottom"
    flags = {"frame": "0", "top": "10", "bottom": "11"}[structure]
    marking = "0" if is_second else f"{_golomb(number % 2)} 00"
    header = f"1 {_golomb(7)} 1 0000 {flags} {marking} 1"
    samples = bytes([16 + 4 * number]) * 256 + b"\x80" * 128
    content = _bytes(header + _golomb(25)) + samples
    if structure == "frame":
        content += _bytes(_golomb(25)) + samples
    return _unit(0x61 if is_second else 0x65, content + b"\x80")


def field_coded(frames: int, rate: tuple[int, int] = (25, 1), whole=()) -> bytes:
    """A raw stream of 16x32 frames that grow brighter. Those in `whole` are not split in two."""
    timing = f"1 {rate[1]:032b} {2 * rate[0]:032b} 1"
    sequence = f"1 1 {_golomb(2)} {_golomb(1)} 0 1 1 0 0 1 0 1 0000 {timing} 0000 1"
    stream = _unit(0x67, bytes([77, 0, 30]) + _bytes(sequence))
    stream += _unit(0x68, _bytes("1 1 0 0 1 1 1 0 00 1 1 1 0 0 0 1"))
    for number in range(frames):
        for structure in ["frame"] if number in whole else ["top", "bottom"]:
            stream += _picture(number, structure)
    return stream
