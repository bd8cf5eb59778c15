"""A format that framefeed does not know: a playlist with a line "CLASS PATH" for each video."""

from pathlib import Path

import framefeed as ff
from framefeed.datasets.formats.interface import Format
from framefeed.sources.locations import consulted

MAGIC = "#playlist"


class Playlist(ff.Dataset):
    def __init__(self, rows, name):
        self.name, self.rows = name, list(rows)
        self.classes = sorted({kind for kind, _ in self.rows})

    def __len__(self):
        return len(self.rows)

    def _sample(self, position):
        kind, video = self.rows[position]
        return ff.Sample(video, key=Path(video).stem, label=self.classes.index(kind))


def recognises(file):
    return file.name.endswith(".playlist") or (file.start or b"").startswith(MAGIC.encode())


def open_playlists(found, name, *, subset):
    rows = []
    for location in found:
        consulted(location)
        rows += [line.split(" ", 1) for line in Path(location).read_text().splitlines()[1:]]
    return Playlist((row for row in rows if subset in (None, row[0])), name)


PLAYLISTS = Format("playlist", recognises, open_playlists, options=("subset",))

IN_MEMORY = Format(
    "table",
    lambda file: False,
    lambda table, name: Playlist(zip(table["class"], table["video"], strict=True), name),
    recognises_object=lambda source: isinstance(source, dict),
)
