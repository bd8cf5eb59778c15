"""`columns=`, spans, and the warning that says what to pass."""

import ast
import pickle
import re

import pytest

import framefeed as ff

pytestmark = pytest.mark.filterwarnings("error")


def advised(opened, text, **options):
    """The dataset, and the first `columns` that its one warning shows."""
    with pytest.warns(UserWarning, match="columns=") as caught:
        dataset = opened(text, **options)
    (warning,) = caught
    return dataset, ast.literal_eval(re.search(r"columns=(\{.*?\})", str(warning.message))[1])


def test_a_column_that_may_be_the_label_is_pointed_out(opened):
    text = "path,diagnosis\ncat/a.mp4,benign\ncat/d.avi,malignant\n"
    dataset, columns = advised(opened, text)

    assert (dataset[0].label, columns) == (None, {"label": "diagnosis"})
    assert opened(text, columns=columns).classes == ["benign", "malignant"]
    assert opened(text, columns={"label": None})[1].fields == {"diagnosis": "malignant"}


@pytest.mark.parametrize(("header", "label"), [("score,tag", "tag"), ("class,label", "label")])
def test_a_label_that_was_picked_among_several_is_pointed_out(opened, header, label):
    dataset, columns = advised(opened, f"path,{header}\ncat/a.mp4,5,7\n")

    assert (dataset[0].label, columns) == (7, {"label": label})


def test_all_doubts_make_one_warning(opened):
    _, columns = advised(opened, "path,Start Time,End Time,kind\ncat/a.mp4,1,2,x\n")

    assert columns == {"start": "start_time", "end": "end_time", "label": "kind"}


def test_spans_are_used_only_when_asked_for(opened, video_path):
    text = f"path,start,end,caption\n{video_path},0.2,0.6,first\n{video_path},00:01.0,900,second\n"
    whole, columns = advised(opened, text)
    dataset = pickle.loads(pickle.dumps(opened(text, columns=columns)))

    assert whole[0].time_range is None
    assert (
        dataset.recognised
        == "a text list: video=path, start=start, end=end, no label; 0 rows left out"
    )
    with ff.VideoDecoder(video_path) as video:
        times = [at / video.metadata.average_fps for at in range(len(video))]
    for sample, (start, end) in zip(dataset, [(0.2, 0.6), (1, 900)], strict=True):
        expected = [at for at, time in enumerate(times) if start - 1e-6 <= time < end - 1e-6]
        sampler = ff.UniformFrames(len(expected))
        with ff.Loader([sample], sampler, batch_size=1, workers=0) as loader:
            assert next(iter(loader)).frame_indices[0].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("01:02:03.50;1:02:04", (3723.5, 3724)),
        ("00:00:01,250;2,5", (1.25, 2.5)),
        (";4", (0, 4)),
        ("4;NaN", (4, None)),
        (";", None),
    ],
)
def test_ways_to_write_times(opened, cells, expected):
    (sample,) = opened(f"path;a;b\ncat/a.mp4;{cells}\n", columns={"start": "a", "end": "B"})

    assert sample.time_range == expected


@pytest.mark.parametrize("cells", ["2;1", "-1;1", "soon;1", "1;1,500", "inf;", "0:61;99"])
def test_a_bad_span_is_refused_when_opening(opened, cells):
    text = "path;a;b\n" + "cat/a.mp4;0;1\n" * 2000 + f"cat/a.mp4;{cells}\n"

    with pytest.raises(ff.DatasetError, match="line 2002"):
        opened(text, columns={"start": "a", "end": "b"})


def test_frames_are_whole_and_the_end_is_excluded(opened):
    columns = {"start_frame": "a", "end_frame": "b"}

    assert opened("path,a,b\ncat/a.mp4,5.0,9\n", columns=columns)[0].frame_range == (5, 9)
    for cells in "5,5", "0.5,9":
        with pytest.raises(ff.DatasetError, match="line 2"):
            opened(f"path,a,b\ncat/a.mp4,{cells}\n", columns=columns)


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("position", [2, "2"])
def test_a_list_without_a_header_takes_positions(opened, separator, position):
    text = separator.join(["big dog/b 1.MOV", "300", "4\n"])
    (sample,) = opened(text, columns={"video": 0, "label": position})

    assert (sample.key, sample.label, sample.fields) == ("big dog/b 1", 4, {"1": "300"})


def test_a_header_of_any_names_is_found_through_columns(opened):
    text = "Datei;Art;Teil\ncat/a.mp4;x;eins\ncat/d.avi;y;zwei\n"
    columns = {"video": "Datei", "label": "Art", "subset": "Teil"}

    assert [(s.key, s.label) for s in opened(text, columns=columns, subset="zwei")] == [
        ("cat/d", 1)
    ]


def test_several_columns_may_be_cameras(opened, tmp_path):
    (sample,) = opened("left,right\ncat/a.mp4,cat/d.avi\n", columns={"video": ["left", "right"]})

    assert sample.video == {"left": f"{tmp_path}/cat/a.mp4", "right": f"{tmp_path}/cat/d.avi"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"lable": "a"}, "The roles are video, label"),
        (["path"], "must be a dict"),
        ({"video": None}, "cannot be None"),
        ({"label": "kind"}, r"no column 'kind'.*\['path', 'label'\]"),
        ({"video": "clip"}, r"no column 'clip'.*\['path', 'label'\]"),
    ],
)
def test_mistakes_in_columns_are_named(opened, columns, message):
    with pytest.raises(ff.FramefeedError, match=message):
        opened("path,label\ncat/a.mp4,0\n", columns=columns)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("../a.mp4,0", "out of root"),
        ("sftp://host.invalid/a.mp4,0", "not fetched"),
        ("cat/a.mp5,0", "not the name of a video"),
        ("cat/a.mp4,0,0", "3 cells"),
        ("cat/a.mp4,x", "is a name"),
    ],
)
def test_a_bad_row_far_down_is_refused_when_opening(opened, tmp_path, line, message):
    good = "cat/a.mp4,1\n" * 1500

    with pytest.raises(ff.DatasetError, match=f"line 1502.*{message}"):
        opened(f"path,label\n{good}{line}\n{good}", root=tmp_path)


@pytest.mark.parametrize(
    "names", ["from,to", "start_ms,end_ms", "video_start,video_end", "first_frame,last_frame"]
)
def test_other_spellings_of_a_span_bring_the_warning(opened, names):
    start, end = names.split(",")
    with pytest.warns(UserWarning, match=f"'{start}', .*'{end}'.* in seconds"):
        opened(f"path,label,{names}\ncat/a.mp4,0,1,2\n")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", ["label,offset", "caption,Unnamed: 0"])
def test_a_lone_offset_or_an_index_brings_no_warning(opened, names):
    assert len(opened(f"path,{names}\ncat/a.mp4,0,1\n")) == 1


def test_times_and_frames_together_are_refused_on_opening(opened):
    with pytest.raises(ff.OptionError, match="both times and frames"):
        opened("path,a,b\ncat/a.mp4,0,1\n", columns={"start": "a", "end_frame": "b"})


def test_an_image_beside_an_id_may_be_a_thumbnail(opened, touch):
    touch("a.jpg")
    with pytest.warns(UserWarning, match=r"video=image.* columns={'video': 'id'}\.$"):
        opened("id,image,label\na,a.jpg,0\n")


def test_a_title_with_from_and_to_is_no_header(opened):
    assert [each.label for each in opened("Clips from May to June\ncat/a.mp4 3\n")] == [3]
