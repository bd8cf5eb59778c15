"""Pictures that carry their own number, so a reader is checked without trusting a decoder.

A picture is a grid of 6 rows by 8 columns: four rows of black and white barcode, a row of known
colours and a row of moving texture.
"""

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Size = tuple[int, int]  # height, width

SIZE: Size = (144, 256)
COLOUR_TOLERANCE = 8.0  # 8-bit levels; a wrong matrix or range gives 15 to 30
TIME_TOLERANCE = 0.0015  # seconds
CLICK_TOLERANCE = 0.01  # seconds; muxers differ over the 6.5 ms Opus lead-in

_ROWS, _COLUMNS = 6, 8
_BLACK, _WHITE = 16, 240
_PATCHES = np.array(
    [
        (200, 40, 40),
        (40, 200, 40),
        (40, 40, 200),
        (200, 200, 40),
        (40, 200, 200),
        (200, 40, 200),
        (32, 32, 32),
        (224, 224, 224),
    ],
    dtype=np.uint8,
)


def _code_cells(number: int) -> NDArray[np.bool_]:
    """The 4x8 barcode: six bits a row between two markers, each row then inverted."""
    bits = [bool(number >> shift & 1) for shift in range(11, -1, -1)]
    rows = []
    for half in (bits[:6], bits[6:]):
        rows.append([True, *half, False])
        rows.append([True, *(not bit for bit in half), False])
    return np.array(rows)


def render(number: int, size: Size = SIZE) -> Image:
    """The ideal upright RGB picture (height, width, 3) for a number in 0..4095."""
    height, width = size
    cells = np.zeros((_ROWS, _COLUMNS, 3), dtype=np.uint8)
    cells[:4] = np.where(_code_cells(number), _WHITE, _BLACK)[..., None]
    cells[4] = _PATCHES
    row = np.arange(height) * _ROWS // height
    column = np.arange(width) * _COLUMNS // width
    picture: Image = cells[row][:, column]
    # A sliding wave gives encoders real motion to predict.
    x = np.arange(width) / width + number / 128
    wave = 128 + 60 * np.sin(2 * np.pi * 3 * x) + 30 * np.sin(2 * np.pi * 11 * x)
    picture[row == _ROWS - 1] = wave.astype(np.uint8)[:, None]
    return picture


def _cell_means(frame: Image) -> NDArray[np.float64]:
    """Mean RGB of the middle half of every cell."""
    if frame.ndim != 3 or frame.shape[2] != 3:
        raise ValueError(f"expected (height, width, 3), got {frame.shape}")
    offsets = np.linspace(0.25, 0.75, 6)
    ys = (np.arange(_ROWS)[:, None] + offsets) * frame.shape[0] / _ROWS
    xs = (np.arange(_COLUMNS)[:, None] + offsets) * frame.shape[1] / _COLUMNS
    samples = frame[ys.astype(int)][:, :, xs.astype(int)]
    return np.asarray(samples.mean(axis=(1, 3)), dtype=np.float64)


def read_barcode(frame: Image) -> int | None:
    """The number in an upright 8-bit RGB frame (height, width, 3), at any scale.

    Returns None if the frame is blank, turned, mirrored or its barcode is garbled.
    """
    levels = _cell_means(frame)[:4].mean(axis=2)
    if (np.abs(levels - 128) < 48).any():
        return None
    cells = levels > 128
    number = 0
    for bit in (*cells[0, 1:7], *cells[2, 1:7]):
        number = number << 1 | int(bit)
    return number if np.array_equal(cells, _code_cells(number)) else None


def read_barcodes(frames) -> list[int | None]:
    """The number in each of (T, height, width, 3) frames."""
    return [read_barcode(np.asarray(frame)) for frame in frames]


def colour_error(frame: Image) -> float:
    """Largest error of the colour patches, in 8-bit levels; see COLOUR_TOLERANCE."""
    return float(np.abs(_cell_means(frame)[4] - _PATCHES).max())
