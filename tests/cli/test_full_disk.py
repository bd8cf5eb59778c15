"""A write that fails half way leaves what was there before."""

import contextlib
import resource

import pytest

import framefeed as ff
from framefeed import tools


@contextlib.contextmanager
def files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize("name", ["sheet.png", "report.json"])
def test_the_old_output_stays_until_the_new_one_is_whole(video_path, tmp_path, name, is_link):
    def write():
        if name == "sheet.png":
            tools.sheet(video_path, out=out)
        else:
            report.save(out)

    report = tools.check([ff.Sample(video_path)], workers=0)
    out, old = tmp_path / name, tmp_path / ("target" if is_link else name)
    old.write_text("old")
    if is_link:
        out.symlink_to(old)
    with pytest.raises(ff.FramefeedError, match="cannot be written"), files_up_to(20):
        write()
    assert old.read_text() == "old" and set(tmp_path.iterdir()) == {out, old}
    write()
    assert old.stat().st_size > 20 and out.is_symlink() == is_link


def test_no_part_of_a_key_is_left(class_folder, tmp_path):
    pytest.importorskip("cryptography")
    with pytest.raises(OSError, match="too large"), files_up_to(20):
        tools.convert(
            class_folder, tmp_path / "out", to="datumaro_binary", out_key_file=tmp_path / "key"
        )
    assert not list(tmp_path.iterdir())
