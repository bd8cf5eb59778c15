"""A new format, back end and order work with each other, and none knows of the others."""

import framefeed as ff
from framefeed.backends import BACKENDS
from framefeed.datasets.formats.table import FORMATS
from tests.seams.toy_backend import ToyBackend
from tests.seams.toy_format import MAGIC, PLAYLISTS
from tests.seams.toy_order import Stairs
from tests.support import read_barcodes


def test_a_playlist_is_decoded_on_the_toy_device_in_steps(class_folder, tmp_path, monkeypatch):
    playlist, backend = tmp_path / "best.playlist", ToyBackend()
    rows = [f"dog {class_folder}/c/4.mp4", f"cat {class_folder}/a/0.mp4"]
    playlist.write_text("\n".join([MAGIC, *rows, f"dog {class_folder}/b/3.mp4"]))
    monkeypatch.setitem(BACKENDS, backend.name, backend)
    FORMATS.insert(0, PLAYLISTS)
    try:
        dataset = Stairs(ff.open_dataset(playlist), top=2)
    finally:
        FORMATS.remove(PLAYLISTS)

    with ff.Loader(dataset, ff.UniformFrames(2), backend="toy", workers=0) as loader:
        steps = [(each.labels.tolist(), [*map(read_barcodes, each.frames)]) for each in loader]

    assert steps == [([1], [[300, 339]]), ([0, 1], [[0, 39], [400, 439]])]
    assert backend.downloads == 6
