"""What the tests share. Nothing here imports framefeed, so it can serve as a reference."""

from tests.support.barcodes import (
    CLICK_TOLERANCE,
    COLOUR_TOLERANCE,
    TIME_TOLERANCE,
    colour_error,
    read_barcode,
    read_barcodes,
    render,
)
from tests.support.corpus import CORPUS, CORPUS_DIR, CorpusFile, corpus_files
from tests.support.reference import decode_all, level_errors, torch_resize
from tests.support.shared import REAL_VIDEOS, ROOT, shared_path
from tests.support.writing import FFMPEG, FFMPEG_OUTPUT, barcode_video, repeatable, write_video

__all__ = [
    "CLICK_TOLERANCE",
    "COLOUR_TOLERANCE",
    "CORPUS",
    "CORPUS_DIR",
    "FFMPEG",
    "FFMPEG_OUTPUT",
    "REAL_VIDEOS",
    "ROOT",
    "TIME_TOLERANCE",
    "CorpusFile",
    "barcode_video",
    "colour_error",
    "corpus_files",
    "decode_all",
    "level_errors",
    "read_barcode",
    "read_barcodes",
    "render",
    "repeatable",
    "shared_path",
    "torch_resize",
    "write_video",
]
