"""Members such as `KEY.dav`, whose extension is seldom that of a video."""

import framefeed as ff
from tests.datasets.saved.helpers import write_tar


def test_they_are_videos_only_where_there_is_no_other(video_path, tmp_path):
    video = video_path.read_bytes()
    shard = write_tar(tmp_path / "a.tar", {"a.insv": video, "b.mp4": video, "b.rm": b"0.5"})

    alone, beside = ff.open_dataset(shard)

    assert alone.video.name.endswith("a.insv") and list(beside.fields) == ["rm"]
