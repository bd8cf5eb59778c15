"""The awkward videos under tests/data/corpus, with the answers that their manifest gives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CORPUS_DIR = Path(__file__).parents[1] / "data" / "corpus"


@dataclass(frozen=True)
class CorpusFile:
    file: str
    special: str  # what is awkward about it
    expect: str  # "frames", "damaged" or "error"
    error: str | None = None  # "unreadable" or "no_video_stream"
    frame_count: int = 0  # of a damaged file, before the damage
    barcodes: Sequence[int] = ()
    intact: Sequence[int] = ()  # the positions that can be decoded correctly
    height: int = 0  # of the upright first frame
    width: int = 0
    other_sizes: Sequence[Sequence[int]] = ()  # (height, width) that are also right
    rotation: int = 0  # clockwise degrees that make the stored picture upright
    video_stream: int = 0
    times: Sequence[float] | None = None  # seconds from the first frame, if the file stores them
    clicks: Sequence[float] = ()  # seconds from the first frame to each tone burst
    check_colour: bool = False

    @property
    def path(self) -> Path:
        return CORPUS_DIR / self.file

    def __str__(self) -> str:
        return self.file


CORPUS = {
    entry["file"]: CorpusFile(**entry)
    for entry in json.loads((CORPUS_DIR / "manifest.json").read_text())
}


def corpus_files(*expect: str) -> list[CorpusFile]:
    """The records with one of the given `expect` values; parametrise with `ids=str`."""
    return [record for record in CORPUS.values() if record.expect in expect]
