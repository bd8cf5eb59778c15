"""Videos that come as one image for each frame, and spans in seconds."""

import json

import pytest
from PIL import Image

import framefeed as ff
from framefeed import ImageSequence


def task(root, numbers, name="frame_{:06}"):
    """A CVAT export. A frame's red and the left edge of its box are its number."""
    (root / "images/default").mkdir(parents=True)
    (root / "annotations").mkdir()
    items = []
    for number in numbers:
        stem = name.format(number)
        Image.new("RGB", (32, 16), (number, 0, 0)).save(root / f"images/default/{stem}.PNG")
        box = {"id": 0, "type": "bbox", "label_id": 0, "bbox": [number, 2, 3, 4], "group": 0}
        image = {"path": f"{stem}.PNG", "size": [16, 32]}
        items.append({"id": stem, "annotations": [box], "attr": {"frame": number}, "image": image})
    categories = {"label": {"labels": [{"name": "car", "parent": "", "attributes": []}]}}
    content = {"info": {}, "categories": categories, "items": items}
    (root / "annotations/default.json").write_text(json.dumps(content))
    return root


def clips(dataset, sampler, workers=0):
    """The frames of each clip without its padding, checked against their boxes."""
    found = []
    with ff.Loader(dataset, sampler, shuffle=False, workers=workers) as loader:
        for batch in loader:
            reds = batch.frames[0, :, 0, 0, 0]
            assert [frame[0].x for frame in batch.annotations[0]] == reds.tolist()
            found.append(reds[~batch.is_padding[0]].tolist())
    return found


@pytest.mark.parametrize("workers", [0, 1])
def test_a_clip_has_consecutive_frames_with_their_boxes(tmp_path, workers):
    numbers = [3, 0, 1, 2, 4, 5]
    found = clips(ff.open_dataset(task(tmp_path, numbers)), ff.RandomClip(4), workers)

    for own, clip in zip(numbers, found, strict=True):
        assert own in clip
        assert clip == list(range(clip[0], clip[0] + 4))


def test_a_clip_crosses_no_gap_but_follows_a_frame_step(tmp_path):
    gaps = ff.open_dataset(task(tmp_path / "gaps", [0, 1, 5, 8, 9]))
    steps = ff.open_dataset(task(tmp_path / "steps", [0, 5, 10]))

    assert clips(gaps, ff.EvenClips(3)) == [[0, 1], [0, 1], [5], [8, 9], [8, 9]]
    assert clips(steps, ff.EvenClips(3)) == [[0, 5, 10]] * 3


def test_unrelated_stills_stay_apart(tmp_path):
    dataset = ff.open_dataset(task(tmp_path, range(3), "photo_{:06}"))

    assert clips(dataset, ff.RandomClip(4)) == [[0], [1], [2]]
    assert (dataset[1].video, dataset[1].anchor) == (dataset[1].media.path, 0)


def test_an_item_is_still_its_own_image(tmp_path):
    dataset = ff.open_dataset(task(tmp_path / "task", range(3)))
    ff.pack(dataset, tmp_path / "pack", workers=0)

    assert Image.open(dataset[2].video).getpixel((0, 0)) == (2, 0, 0)
    for each in (dataset, ff.open_dataset(tmp_path / "pack")):
        for sample in each:
            assert sample.open()[:][:, 0, 0, 0].tolist() == [sample.fields["frame"]]
            assert sample.anchor == 0
    with ff.Loader(dataset, batch_size=3, shuffle=False, workers=0) as loader:
        batch = next(iter(loader))
    assert batch.frames[:, 0, 0, 0, 0].tolist() == [0, 1, 2]
    assert batch.frame_indices.tolist() == [[0]] * 3


def test_a_changed_item_keeps_its_neighbours_unless_it_has_another_picture(tmp_path):
    first, second = ff.open_dataset(task(tmp_path, range(2)))

    assert clips([second.replace(label=5)], ff.EvenClips(2)) == [[0, 1]]
    moved = first.replace(video=second.video, annotations=second.annotations)
    assert clips([moved], ff.EvenClips(2)) == [[1]]
    assert second.with_neighbours().replace(anchor=0).annotations == first.annotations


def test_packs_and_copies_keep_the_video(tmp_path):
    dataset, key = ff.open_dataset(task(tmp_path / "task", range(4))), ff.generate_key()
    ff.pack([each.with_neighbours() for each in dataset], tmp_path / "pack", workers=0)
    ff.write_datumaro(dataset, tmp_path / "copy", encryption_key=key)
    copy = ff.open_dataset(tmp_path / "copy", encryption_key=key)

    assert copy.media_type == "image"
    for each in (copy, ff.open_dataset(tmp_path / "pack")):
        assert clips(each, ff.RandomClip(4)) == [[0, 1, 2, 3]] * 4


def test_a_sequence_is_written_as_a_video(tmp_path):
    sequence = ImageSequence(task(tmp_path / "task", range(6)) / "images/default/*.PNG", fps=2)
    samples = [ff.Sample(sequence, anchor=4), ff.Sample(sequence, time_range=(0.5, 1.5))]
    assert ff.write_datumaro(samples, tmp_path / "out").num_media_files == 1

    with ff.Loader(ff.open_dataset(tmp_path / "out"), shuffle=False, workers=0) as loader:
        assert [batch.frames[0, :, 0, 0, 0].tolist() for batch in loader] == [[4], [1, 2]]
