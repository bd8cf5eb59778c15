"""Clips inside a real `webdataset` pipeline."""

import pickle
import random

import numpy as np
import pytest

import framefeed as ff
from framefeed.integrations.webdataset import ClipDecoder
from tests.support import barcode_video, read_barcodes

wds = pytest.importorskip("webdataset")
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def videos():
    """Frame i of video v shows 100 v + i."""
    options = {"suffix": ".webm", "codec": "vp9", "size": (48, 64)}
    return [barcode_video(40, first=100 * number, **options) for number in range(2)]


@pytest.fixture
def pipeline(tmp_path):
    """A shard for each sample."""

    def pipeline(*samples):
        with wds.ShardWriter(f"{tmp_path}/%d.tar", maxcount=1, verbose=0) as writer:
            for number, sample in enumerate(samples):
                writer.write({"__key__": f"k{number}", **sample})
        urls = [f"{tmp_path}/{number}.tar" for number in range(len(samples))]
        return wds.WebDataset(urls, shardshuffle=False)

    return pipeline


def test_as_a_handler_it_decodes_videos_and_leaves_the_rest(pipeline, videos):
    decoder = ClipDecoder(ff.EvenClips(3, stride=5), transform=[ff.Resize((96, 96))])
    samples = pipeline({"webm": videos[1], "cls": 4, "ts": b"1700000000", "json": {"a": 1}})

    (sample,) = samples.decode(pickle.loads(pickle.dumps(decoder)))

    assert sample["webm"].shape == (3, 96, 96, 3)
    first, *_ = numbers = read_barcodes(sample["webm"])
    assert first in (114, 115)
    assert numbers == [first, first + 5, first + 10]
    assert (sample["cls"], sample["ts"], sample["json"]) == (4, b"1700000000", {"a": 1})


def test_workers_draw_different_clips_and_a_seed_repeats_them(pipeline, videos):
    samples = pipeline(*[{"webm": videos[0]}] * 8).decode(ClipDecoder(ff.RandomClip(1)))
    loader = torch.utils.data.DataLoader(samples.to_tuple("webm"), batch_size=4, num_workers=2)

    def epoch(seed):
        torch.manual_seed(seed)
        return [read_barcodes(clips[:, 0]) for (clips,) in loader]

    one, other = first = epoch(0)
    assert one != other
    assert epoch(0) == first != epoch(1)


@pytest.mark.parametrize("decoded_first", [False, True])
def test_a_whole_sample_keeps_its_cameras_in_step_and_in_range(pipeline, videos, decoded_first):
    note = {"version": 1, "frame_range": [10, 30]}
    samples = pipeline({"left.webm": videos[0], "right.webm": videos[1], "framefeed.json": note})
    samples = samples.decode() if decoded_first else samples
    samples = samples.map(ClipDecoder(ff.RandomClip(2, stride=3)).decode_sample)
    random.seed(0)

    starts = set()
    for (sample,) in [samples] * 6:
        left = read_barcodes(sample["left.webm"])
        assert read_barcodes(sample["right.webm"]) == [100 + each for each in left]
        assert sample["frame_indices"]["left"].tolist() == left
        np.testing.assert_allclose(sample["timestamps"]["right"], np.array(left) / 25)
        assert 10 <= left[0] < left[1] < 30
        starts.add(left[0])
    assert len(starts) > 1


def test_a_whole_sample_keeps_to_its_span_in_seconds(pipeline, videos):
    note = {"version": 1, "time_range": [0.41, 0.6]}

    (sample,) = pipeline({"webm": videos[0], "framefeed.json": note}).map(
        ClipDecoder().decode_sample
    )

    assert read_barcodes(sample["webm"]) == [11, 12, 13, 14]


def test_audio_comes_with_a_whole_sample(pipeline):
    decoder = ClipDecoder(ff.UniformFrames(2), audio=True)

    (sample,) = pipeline({"mp4": barcode_video(25, clicks=[0.5])}).map(decoder.decode_sample)

    assert abs(np.abs(sample["audio"][0]).argmax() / sample["audio"].shape[1] - 0.5) < 0.02


def test_a_bad_video_goes_to_the_pipelines_handler(pipeline, videos):
    decoder, errors = ClipDecoder(ff.UniformFrames(1)), []
    samples = pipeline({"webm": b"junk"}, {"txt": "no video"}, {"webm": videos[0]})

    kept = samples.map(decoder.decode_sample, handler=lambda error: errors.append(error) or True)

    assert [sample["__key__"] for sample in kept] == ["k2"]
    assert [type(error) for error in errors] == [ff.VideoError, ff.DatasetError]
    assert "0.tar:k0.webm" in str(errors[0])
    assert "1.tar:k1: no video's bytes among its fields ['txt']" in str(errors[1])
