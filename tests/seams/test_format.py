"""A format that joins through the table alone works with everything else."""

import pytest

import framefeed as ff
from framefeed.datasets.formats.table import FORMATS
from tests.seams.toy_format import IN_MEMORY, MAGIC, PLAYLISTS
from tests.support import read_barcodes

SHOWN = [(1, [400, 401]), (0, [0, 1]), (1, [300, 301])]


@pytest.fixture(autouse=True, params=[False, True], ids=["scanned", "listed"])
def _in_the_table(request):
    FORMATS[:0] = [PLAYLISTS._replace(records_listing=request.param), IN_MEMORY]
    yield
    del FORMATS[:2]


@pytest.fixture
def playlist(tmp_path, class_folder):
    path = tmp_path / "lists" / "best.playlist"
    path.parent.mkdir()
    rows = f"dog {class_folder}/c/4.mp4\ncat {class_folder}/a/0.mp4\ndog {class_folder}/b/3.mp4"
    path.write_text(f"{MAGIC}\n{rows}\n")
    return path


def shown(dataset):
    batches = ff.Loader(dataset, workers=0, shuffle=False)
    return [(int(batch.labels[0]), read_barcodes(batch.frames[0][:2])) for batch in batches]


def test_it_is_recognised_by_name_or_by_content(playlist):
    assert shown(ff.open_dataset(playlist)) == SHOWN
    assert shown(ff.open_dataset(playlist.rename(playlist.with_suffix("")))) == SHOWN


def test_it_gets_its_own_options_and_no_others(playlist, video_path):
    assert [sample.key for sample in ff.open_dataset(playlist, subset="dog")] == ["4", "3"]
    for option, value in ("root", "."), ("encryption_key", "k"), ("coordinates", "stored"):
        with pytest.raises(ff.OptionError, match=rf"best\.playlist: .*{option}"):
            ff.open_dataset(playlist, **{option: value})
    with pytest.raises(ff.DatasetError, match=r"mixes the video .* and the playlist"):
        ff.open_dataset([playlist, video_path])


def test_it_is_indexed_and_a_change_is_seen(playlist, recwarn):
    assert ff.index(playlist, workers=0).num_videos == 3
    dataset = ff.open_dataset(playlist)

    assert all(each.saved_index(None, each.open_source(None)) is not None for each in dataset)
    assert (dataset.classes, shown(dataset)) == (["cat", "dog"], SHOWN)
    playlist.write_text("\n".join(playlist.read_text().splitlines()[:-1]))
    assert shown(ff.open_dataset(playlist)) == SHOWN[:2]


def test_it_is_packed_checked_and_drawn(playlist, tmp_path):
    ff.pack(playlist, tmp_path / "pack", workers=0)
    packed = ff.open_dataset(tmp_path / "pack")

    assert (packed.classes, sorted(shown(packed))) == (["cat", "dog"], sorted(SHOWN))
    assert ff.check(playlist, workers=0).num_videos == 3
    ff.sheet(playlist, tmp_path / "sheet.png")
    assert (tmp_path / "sheet.png").read_bytes().startswith(b"\x89PNG")


def test_a_source_may_be_in_memory(class_folder):
    table = {"class": ["dog", "cat"], "video": [class_folder / "c/4.mp4", class_folder / "a/0.mp4"]}

    assert shown(ff.open_dataset(table)) == SHOWN[:2]
    with pytest.raises(ff.OptionError, match="tables have no subsets"):
        ff.open_dataset(table, subset="val")
