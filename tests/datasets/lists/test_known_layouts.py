"""The lists of well-known datasets, as they are published."""

import json

import pytest

import framefeed as ff

pytestmark = pytest.mark.filterwarnings("error")

CHAT = {"conversations": [{"from": "human", "value": "q"}]}
WEBVID = """videoid,name,page_idx,page_dir,duration,contentUrl
101,A horse,1,000001_000050,PT00H00M02S,https://example.invalid/v/101/a.mp4
102,A dog,1,000001_000050,PT00H00M02S,https://example.invalid/v/102/b.mp4
"""


@pytest.fixture
def videos(tmp_path):
    def relative(video):
        if isinstance(video, dict):
            return list(map(relative, video.values()))
        return video.removeprefix(f"{tmp_path}/")

    return lambda dataset: [relative(sample.video) for sample in dataset]


def test_files_under_root_win_over_urls(opened, touch, videos, tmp_path):
    touch("videos/000001_000050/101.mp4")
    with pytest.warns(UserWarning, match="1 of 2 videos are not in .* URLs are used.*line 3"):
        assert videos(opened(WEBVID, root=tmp_path / "videos"))[1].startswith("https:")
    touch("videos/000001_000050/102.mp4")

    dataset = opened(WEBVID, root=tmp_path / "videos")

    assert videos(dataset) == [f"videos/000001_000050/{each}.mp4" for each in (101, 102)]
    assert (dataset[0].key, dataset[0].fields["name"]) == ("101", "A horse")
    assert videos(opened(WEBVID))[0] == "https://example.invalid/v/101/a.mp4"


def test_panda_has_a_sample_for_each_caption(opened, touch, videos, tmp_path):
    touch("abcdefghijk.mp4")
    text = (
        "videoID,url,timestamp,caption,matching_score\n"
        "abcdefghijk,https://example.invalid/watch?v=abcdefghijk,"
        """"[['0:00:00.100', '0:00:01.000'], ['0:01:00.000', '0:01:02.500']]","""
        """"['x', ""it's y""]","[0.4, 0.5]"\n"""
    )

    dataset = opened(text, root=tmp_path)

    assert videos(dataset) == ["abcdefghijk.mp4"] * 2
    assert [(s.time_range, s.fields["caption"], s.fields["matching_score"]) for s in dataset] == [
        ((0.1, 1), "x", 0.4),
        ((60, 62.5), "it's y", 0.5),
    ]


def test_activitynet_has_a_sample_for_each_segment(opened, touch, videos):
    touch("v_abc.mp4", "v_-de.mkv")
    segments = [{"segment": [0, 1], "label": "run"}, {"segment": [1.5, 2], "label": "hop"}]
    database = {
        "abc": {"subset": "training", "duration": 2, "annotations": segments},
        "-de": {"subset": "testing", "duration": 2, "annotations": []},
    }
    text = json.dumps({"version": "1.3", "taxonomy": [], "database": database})

    dataset = opened(text)

    assert videos(dataset) == ["v_abc.mp4", "v_abc.mp4", "v_-de.mkv"]
    assert [(s.time_range, s.label) for s in dataset] == [((0, 1), 1), ((1.5, 2), 0), (None, None)]
    assert len(opened(text, subset="training")) == 2


def test_activitynet_captions_leave_out_a_reversed_span_with_a_warning(opened, touch):
    touch("v_abc.mp4")
    about = {"duration": 9, "timestamps": [[0, 1], [5, 4], [2, 3]], "sentences": ["x", "y", "z"]}

    with pytest.warns(UserWarning, match="1 of 3 rows have no valid span"):
        dataset = opened(json.dumps({"v_abc": about}))

    assert [(s.time_range, s.fields["sentence"]) for s in dataset] == [((0, 1), "x"), ((2, 3), "z")]
    assert dataset.recognised.endswith("; 1 row left out")


def test_msr_vtt_has_a_sample_for_each_caption(opened, touch):
    touch("video0.mp4", "video1.mp4")
    about = {"category": 9, "start time": 137.7, "end time": 149.4, "split": "train", "id": 0}
    about |= {"url": "https://example.invalid/watch?v=1"}
    listed = [about | {"video_id": f"video{n}"} for n in (0, 1)]
    sentences = [{"caption": f"c{n}", "video_id": f"video{n % 2}", "sen_id": n} for n in range(3)]

    dataset = opened(json.dumps({"info": {}, "videos": listed, "sentences": sentences}))

    assert [(s.key, s.fields["caption"], s.label, s.time_range) for s in dataset] == [
        (f"video{n % 2}", f"c{n}", 9, None) for n in range(3)
    ]
    assert opened("key,vid_key,video_id,sentence\nret0,msr0,video1,a man\n")[0].key == "video1"


def test_hmdb_takes_the_class_from_the_name_of_the_list(touch, tmp_path):
    (tmp_path / "splits").mkdir()
    for name in "wave", "brush_hair":
        touch(*(f"hmdb/{name}/{name}{n}.avi" for n in range(3)))
        lines = "".join(f"{name}{n}.avi {n} \n" for n in range(3))
        (tmp_path / f"splits/{name}_test_split1.txt").write_text(lines)

    def found(source, root="hmdb", **options):
        dataset = ff.open_dataset(tmp_path / source, root=tmp_path / root, **options)
        return [(sample.key, dataset.classes[sample.label]) for sample in dataset]

    train = [("brush_hair/brush_hair1", "brush_hair"), ("wave/wave1", "wave")]
    assert found("splits", subset="train") == train
    assert found("splits/wave_test_split1.txt", "hmdb/wave", subset="test") == [("wave2", "wave")]
    touch("splits/wave_test_split2.txt")
    with pytest.raises(ff.DatasetError, match=r"several splits.*\*_split1\.txt"):
        found("splits")
    assert found("splits/*_split1.txt", subset="train") == train


def test_epic_kitchens_uses_its_timestamps_and_asks_for_the_label(opened, touch):
    touch("P01/videos/P01_01.MP4")
    text = (
        "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,"
        "start_frame,stop_frame,narration,verb,verb_class,noun,noun_class\n"
        "P01_01_0,P01,P01_01,00:00:01.089,00:00:00.14,00:00:03.37,8,202,open door,open,3,door,5\n"
    )
    with pytest.warns(UserWarning, match="columns={'label': 'verb_class'}"):
        opened(text)

    (sample,) = opened(text, columns={"label": "noun_class"})

    assert (sample.key, sample.time_range, sample.label) == ("P01_01", (0.14, 3.37), 5)


def test_a_conversation_may_have_one_video_several_or_an_image(opened, touch, videos):
    touch("a.mp4", "b.mp4", "x.png")
    rows = [{"video": "a.mp4"}, {"image": "x.png"}, {"video": ["b.mp4"]}]
    rows += [{"videos": ["a.mp4", "b.mp4"]}, {"videos": [], "images": ["x.png"]}]

    dataset = opened(json.dumps([{"id": "b"} | row | CHAT for row in rows]))

    assert videos(dataset) == ["a.mp4", "x.png", "b.mp4", ["a.mp4", "b.mp4"], "x.png"]
    assert dataset[1].fields == {"id": "b"} | CHAT
    assert videos(opened(json.dumps({"messages": [], "videos": ["a.mp4"]}))) == ["a.mp4"]


def test_a_conversation_without_media_gets_no_video_by_its_id(opened, touch, videos):
    touch("a.mp4", "b.mp4")

    with pytest.warns(UserWarning, match="1 of 2 rows have only text"):
        dataset = opened(json.dumps([{"id": "b"} | CHAT, {"id": "a", "video": "a.mp4"} | CHAT]))

    assert videos(dataset) == ["a.mp4"]


def test_several_labels_are_read_as_the_message_says(opened):
    text = "cat/a.mp4 3\ncat/d.avi 2 4\n"
    with pytest.raises(ff.DatasetError, match=r"columns={'label': 'labels'}"):
        opened(text)

    assert [each.label for each in opened(text, columns={"label": "labels"})] == [[3], [2, 4]]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ('{"images": [{"file_name": "a.jpg"}], "annotations": [], "categories": []}', "COCO"),
        ("1,1,912,484,97,109,0,7,1\n2,1,912,484,97,109,0,7,0.5\n", "MOT"),
        ('<?xml version="1.0"?>\n<annotations><version>1.1</version></annotations>', "CVAT XML"),
        (b"PK\x03\x04\x14\x00annotations.xml", "zipped CVAT"),
    ],
)
def test_annotation_files_get_advice(opened, content, kind):
    with pytest.raises(ff.DatasetError, match=f"{kind}.*Datumaro 1.0"):
        opened(content, "export")


def test_panda_never_falls_back_to_a_web_page(opened, touch, videos):
    touch("here.mp4")
    rows = [f"""{e},https://example.invalid/?v={e},"[[0, 1]]",['x']""" for e in ("here", "gone")]

    with pytest.warns(UserWarning, match="1 of 2 videos .* left out, such as 'gone'"):
        assert videos(opened("\n".join(["videoID,url,timestamp,caption", *rows]))) == ["here.mp4"]


@pytest.mark.filterwarnings("error")
def test_kinetics_with_the_paths_of_cut_files_needs_no_span(opened, touch):
    touch(path := "abcdefghijk_000010_000020.mp4")

    dataset = opened(f"label,youtube_id,time_start,time_end,path\nrun,abcdefghijk,10,20,{path}\n")

    assert dataset[0].time_range is None


def test_frames_can_replace_the_times_of_epic_kitchens(opened):
    header = "narration_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame"
    columns = {"start_frame": "start_frame", "end_frame": "stop_frame", "label": None}

    [sample] = opened(f"{header}\nP_0,a,00:00:00.14,00:00:03.37,8,202\n", columns=columns)

    assert (sample.frame_range, sample.time_range) == ((8, 202), None)


def test_an_object_that_only_lists_videos_is_not_one_row(opened, videos):
    assert videos(opened('{"videos": ["cat/a.mp4", "cat/d.avi"]}')) == ["cat/a.mp4", "cat/d.avi"]
    assert len(opened('{"videos": ["cat/a.mp4", "cat/d.avi"], "label": 1}')) == 1


@pytest.mark.parametrize("key", ['"video_path":', '"video" :'])
def test_the_id_of_a_conversation_in_text_is_no_video(opened, key):
    with pytest.warns(UserWarning, match="1 of 2 rows have only text"):
        [sample] = opened(f'[{{{key} "cat/a.mp4", "messages": []}}, {{"id": "d", "messages": []}}]')

    assert sample.fields == {"messages": []}
