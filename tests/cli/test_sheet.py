"""`sheet`, and what a notebook shows. The barcodes are read back from the pictures."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.annotations import kinds
from framefeed.preview.sheets import legible
from tests.support import CORPUS, colour_error, read_barcode, write_video
from tests.support.commands import error_message, run_command

GAP, LINE = 4, 18  # around a cell; the height of a title or a caption
YELLOW = (255, 225, 25)  # of label 0


def cells(picture, size, *, titled_rows):
    """The cells of a sheet whose frames have one size, row by row."""
    pixels = np.asarray(Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture))
    height, width = size
    step = height + LINE + GAP + (LINE if titled_rows else 0)
    return [
        [pixels[y : y + height, x : x + width] for x in range(GAP, pixels.shape[1], width + GAP)]
        for y in range(GAP + LINE, pixels.shape[0] - height, step)
    ]


def barcodes(picture, size=(126, 224), *, titled_rows=True):
    return [list(map(read_barcode, row)) for row in cells(picture, size, titled_rows=titled_rows)]


def first_batch(samples, sampler=None, **options):
    sampler = sampler or ff.UniformFrames(3)
    return next(iter(ff.Loader(samples, sampler, workers=0, shuffle=False, **options)))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "sheet.png"


@pytest.mark.slow
def test_a_video_shows_as_evenly_spread_frames(video_path, out):
    done = run_command("sheet", video_path, out, "--frames", 6, "--columns", 3, "--json")

    report = json.loads(done.stdout)
    assert barcodes(out, titled_rows=False) == [[0, 12, 24], [35, 47, 59]]
    assert report["frame_indices"] == [[0, 12, 24, 35, 47, 59]]
    assert report["titles"] == [f"{video_path}: 60 frames, 256x144, h264, 2.40 s"]
    assert Image.open(out).size == (report["width"], report["height"])
    assert done.stderr == ""


def test_titles_and_captions_are_drawn(video_path, out):
    ff.sheet(video_path, out, frames=2)

    pixels = np.asarray(Image.open(out))
    captions = [pixels[GAP + LINE + 126 :, x : x + 224] for x in (GAP, 224 + 2 * GAP)]
    assert min(part.max() for part in (pixels[: GAP + LINE], *captions)) > 150
    assert not np.array_equal(*captions)


def test_text_beyond_the_font_stays_distinct():
    assert legible("v\xe9lo\n\u732b \udcff") == r"velo \u732b \udcff"


@pytest.mark.parametrize("form", ["bytes", "file", "decoder", "odd name"])
def test_a_video_may_come_in_any_form(form, video_path, out, tmp_path):
    source = {
        "bytes": video_path.read_bytes,
        "file": lambda: io.BytesIO(video_path.read_bytes()),
        "decoder": lambda: ff.VideoDecoder(video_path),
        "odd name": lambda: shutil.copy(video_path, tmp_path / "download.part"),
    }[form]()

    ff.sheet(source, out, frames=2)

    assert barcodes(out) == [[0, 59]]


def test_a_damaged_frame_is_marked_and_never_replaced(out):
    record = CORPUS["corrupt_middle.mp4"]

    ff.sheet(record.path, out, frames=60, columns=60, size=128)

    (shown,) = barcodes(out, (72, 128))
    assert None in shown
    assert all(code in (index, None) for index, code in enumerate(shown))
    assert all(shown[index] == index for index in record.intact)


def test_a_dataset_shows_as_labelled_samples_that_the_seed_chooses(class_folder, out):
    report = ff.sheet(class_folder, out, samples=4, frames=2, columns=2)

    numbers = [row[0] // 100 for row in barcodes(out)]
    assert barcodes(out) == [[100 * n, 100 * n + 39] for n in numbers]
    assert len(set(numbers)) == 4
    for number, title in zip(numbers, report.titles, strict=True):
        name = "abc"[number // 2]
        assert title == f"{name}/{number}  |  label {number // 2} ({name})"
    assert ff.sheet(class_folder, out, samples=4, seed=1).titles != report.titles


def test_unreadable_samples_are_passed_over_and_named(video_path, out):
    samples = [ff.Sample(CORPUS["web_page.mp4"].path), ff.Sample(video_path)]

    report = ff.sheet(samples, out, frames=2)

    assert barcodes(out) == [[0, 59]]
    assert ["web_page.mp4" in error for error in report.skipped] == [True]
    with pytest.raises(ff.DatasetError, match=r"nothing to draw.*web_page"):
        ff.sheet(samples[:1] * 2, out)


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "TCHW"},
        {"layout": "CTHW"},  # three frames, so the shape alone would not tell
        {"color": "bgr"},
        {"dtype": "uint16"},
        {"collate": "list"},
        {"color": "bgr", "transform": [ff.Normalize((0.2, 0.5, 0.9), (0.1, 0.5, 2))]},
        {"transform": [lambda clip, rng: clip.transpose(0, 3, 1, 2) / 255]},
        {"device": "cpu", "dtype": "float32"},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_batch_looks_the_same_however_it_is_stored(options, video_path, out):
    if "device" in options:
        pytest.importorskip("torch")

    ff.sheet(first_batch([ff.Sample(video_path)], **options), out)

    assert barcodes(out) == [[0, 30, 59]]
    assert colour_error(cells(out, (126, 224), titled_rows=True)[0][0]) < 8


def test_each_camera_and_view_has_a_row(class_folder, out):
    sample = ff.Sample({"left": class_folder / "a/0.mp4", "right": class_folder / "a/1.mp4"})

    report = ff.sheet(first_batch([sample], ff.EvenClips(2, views=2), color="gray"), out, columns=2)

    assert barcodes(out) == [[0, 1], [38, 39], [100, 101], [138, 139]]
    assert report.titles[2] == "sample 0  |  right  |  view 0"


def painted(annotations, video_path, out, **options):
    """Which pixels of a full-size frame the annotations change, and the frame."""
    pictures = []
    for each in ([], annotations):
        batch = first_batch([ff.Sample(video_path, annotations=each)], **options)
        ff.sheet(batch, out, frames=1, size=256)
        pictures.append(cells(out, (144, 256), titled_rows=True)[0][0])
    return (pictures[0] != pictures[1]).any(axis=2), pictures[1]


CORNERS = [40, 30, 100, 30, 100, 90, 40, 90]


@pytest.mark.parametrize(
    "shape",
    [
        kinds.Bbox(40, 30, 60, 60),
        kinds.Ellipse(40, 30, 100, 90),
        kinds.Polygon(CORNERS),
        kinds.PolyLine(CORNERS),
        kinds.Points([*CORNERS, 200, 130], [2, 1, 2, 2, 0]),
        kinds.Cuboid2D(CORNERS + CORNERS),
        kinds.Mask(np.pad(np.ones((60, 60), bool), ((30, 54), (40, 156)))),
    ],
    ids=lambda shape: shape.type,
)
def test_a_shape_is_drawn_where_it_lies_after_a_flip(shape, video_path, out):
    changed, _ = painted([shape], video_path, out, transform=[ff.RandomHorizontalFlip(1)])

    ys, xs = np.nonzero(changed)
    assert [xs.min(), ys.min(), xs.max(), ys.max()] == pytest.approx([156, 30, 216, 90], abs=3)


def test_labels_and_captions_are_tags_and_foreign_annotations_are_ignored(video_path, out):
    changed, frame = painted([kinds.Label(0), kinds.Caption("a cat \u732b")], video_path, out)

    assert tuple(frame[0, 0]) == tuple(frame[12, 0]) == YELLOW
    assert not changed[25:].any()
    assert not painted([[1, 2, 3, 4], {"box": 1}], video_path, out)[0].any()


@pytest.mark.parametrize("views", [None, 2])
def test_each_frame_gets_its_own_annotations(views, video_path, out):
    batch = first_batch([ff.Sample(video_path)], ff.EvenClips(2, views=views))
    clips = [
        [kinds.FrameAnnotations([kinds.Bbox(20 * t + 50 * view, 10, 9, 9)]) for t in range(2)]
        for view in range(views or 1)
    ]
    batch.annotations = [clips if views else clips[0]]

    ff.sheet(batch, out, columns=2, size=256)

    rows = cells(out, (144, 256), titled_rows=True)
    lefts = [[np.flatnonzero((cell[10] == YELLOW).all(1))[0] for cell in row] for row in rows]
    assert lefts == [[0, 20], [50, 70]][: views or 1]


def test_a_notebook_shows_a_video_and_a_batch(video_path):
    with ff.VideoDecoder(video_path) as video:
        shown = barcodes(video._repr_png_(), (90, 160), titled_rows=False)
    batch = first_batch([ff.Sample(video_path)], ff.UniformFrames(8), layout="TCHW")

    assert shown == [[0, 5, 11, 16, 21, 27], [32, 38, 43, 48, 54, 59]]
    assert barcodes(batch._repr_png_(), (72, 128)) == batch.frame_indices.tolist()
    assert video._repr_png_() is None


def test_a_batch_that_holds_no_pictures_is_text_in_a_notebook(video_path, out):
    batch = first_batch([ff.Sample(video_path)], transform=[lambda clip, rng: clip.mean((1, 2))])

    assert batch._repr_png_() is None
    with pytest.raises(ff.OptionError, match="not a clip of 3 pictures"):
        ff.sheet(batch, out)


def test_what_cannot_be_drawn_gets_advice(video_path, out):
    samples = [ff.Sample(video_path)]

    for source in (ff.Loader(samples), first_batch(samples).frames):
        with pytest.raises(ff.OptionError, match=r"next\(iter\(loader\)\)"):
            ff.sheet(source, out)
    with pytest.raises(ff.OptionError, match="colums is not an option"):
        ff.sheet(first_batch(samples), out, colums=2)


def test_an_encrypted_dataset_is_drawn_only_when_asked(video_path, out, monkeypatch):
    sample = ff.Sample(video_path)
    monkeypatch.setattr(ff.Sample, "encrypted", True)

    with pytest.raises(ff.OptionError, match="pass decrypt=True"):
        ff.sheet([sample], out)
    assert not out.exists()
    ff.sheet([sample], out, frames=2, decrypt=True)
    assert barcodes(out) == [[0, 59]]


@pytest.mark.slow
def test_a_mistaken_second_video_is_not_overwritten(video_path, tmp_path):
    other = write_video(tmp_path / "other.mp4", 2)
    content = other.read_bytes()

    assert "must end in one of .png" in error_message(run_command("sheet", video_path, other))
    assert other.read_bytes() == content


@pytest.mark.slow
def test_an_image_is_not_overwritten_by_its_own_sheet(out):
    Image.new("RGB", (64, 48), "red").save(out)
    content = out.read_bytes()

    assert "source itself" in error_message(run_command("sheet", out, out))
    assert out.read_bytes() == content


@pytest.mark.parametrize(
    "options", [{"frames": 0}, {"columns": -1}, {"size": 10**6}, {"samples": 0}], ids=str
)
def test_bad_options_are_refused(options, class_folder, out):
    with pytest.raises((ff.OptionError, ff.LimitError)):
        ff.sheet(class_folder, out, **options)


@pytest.mark.slow
def test_the_shell_may_expand_a_pattern(class_folder, out):
    done = run_command("sheet", *class_folder.glob("[ab]/*.mp4"), out, "--frames", 2, "--json")

    assert len(json.loads(done.stdout)["titles"]) == 4


def test_the_limit_on_pixels_holds_for_the_whole_sheet(class_folder, video_path, out, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_MAX_PIXELS", str(2 * 6 * 224 * 126))  # two rows

    assert len(ff.sheet(class_folder, out, samples=2).titles) == 2
    for source in (class_folder, video_path):
        with pytest.raises(ff.LimitError, match="the sheet"):
            ff.sheet(source, out, samples=3)


@pytest.mark.slow
def test_shapes_drawn_before_a_rotation_can_be_turned(out, tmp_path):
    box = ff.Bbox(0, 0, 144, 256, label=0)  # all of the stored picture
    sample = ff.Sample(CORPUS["rotate_90.mp4"].path, anchor=0, annotations=[box])
    ff.write_datumaro([sample], tmp_path / "turned")

    run_command("sheet", tmp_path / "turned", out, "--coordinates", "stored", check=True)

    rows, columns = np.nonzero((np.asarray(Image.open(out)) == YELLOW).all(axis=-1))
    assert (np.ptp(rows) + 1, np.ptp(columns) + 1) == (126, 224)
