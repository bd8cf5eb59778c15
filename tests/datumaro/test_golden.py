"""The reference sets read as Datumaro itself read them, and survive being rewritten."""

import hashlib
import json
import os

import numpy as np
import pytest

import framefeed as ff
from interop.ours import describe_annotation
from tests.support.shared import shared_path

_NAMES = """
all_annotations empty encrypted_annotations encrypted_images encrypted_point_clouds
encrypted_video_frames images many_blobs media_not_saved minimal mixed_media non_ascii point_clouds
release_1_10_0 release_1_13_12 release_1_4_1 release_1_6_1 release_1_9_1 video_clips
video_clips_json video_frames video_frames_json video_numbering
"""
pytestmark = pytest.mark.filterwarnings("ignore:.*(NOT encrypted|files are missing)")


def painted_number(frame):
    height, width, _ = frame.shape
    bits = frame[height // 4, width // 16 :: width // 8].mean(axis=1) > 127
    return int(np.packbits(bits)[0])


def check_media(media, expected, sample, root):
    """`root` is None where files may have been renamed."""
    if expected is None:
        assert media is None
        return
    expected = dict(expected)
    found = {"kind": media.kind, "exists": media.exists}
    path = expected.pop("path")
    assert root is None or os.path.relpath(media.path, root) == path
    for key in {"index", "step", "start_frame", "end_frame"} & expected.keys():
        found[key] = getattr(media, key)
    if media.kind == "image":
        found["size"] = media.size and list(media.size)
    if media.kind == "point_cloud":
        found["file_sha256"] = hashlib.sha256(media.read_bytes()).hexdigest()
        for image, about in zip(media.extra_images, expected.pop("extra_images"), strict=True):
            check_media(image, about, None, root)
    elif media.exists:
        batch = next(iter(ff.Loader([sample or ff.Sample(media.read_bytes())], workers=0)))
        frames = batch.frames[0]
        if path.endswith("rotated.mp4"):  # the reference ignored the rotation; players do not
            frames = frames[:, ::-1, ::-1]
        seen = {
            "frame_indices": lambda: batch.frame_indices[0].tolist(),
            "painted_numbers": lambda: list(map(painted_number, frames)),
            "painted_number": lambda: painted_number(*frames),
            "decoded_size": lambda: list(frames.shape[1:3]),
            "rgb_sha256": lambda: hashlib.sha256(frames.tobytes()).hexdigest(),
        }
        found |= {key: find() for key, find in seen.items() if key in expected}
        if "mean_rgb" in expected:
            assert frames.mean(axis=(0, 1, 2)) == pytest.approx(expected.pop("mean_rgb"), abs=3)
    assert found == expected


def check(dataset, expected, root=None):
    assert (dataset.infos, dataset.categories) == (expected["infos"], expected["categories"])
    assert dataset.ann_types == {a["type"] for i in expected["items"] for a in i["annotations"]}
    assert len(dataset) == len(expected["items"])
    for position, item in enumerate(expected["items"]):
        sample = dataset[position]
        assert (sample.key, sample.subset) == (item["id"], item["subset"])
        assert sample.fields == item["attributes"]
        check_media(sample.media, item["media"], sample, root)
        for annotation, wanted in zip(sample.annotations, item["annotations"], strict=True):
            found = describe_annotation(annotation)
            if annotation.type == "mask":
                found |= {"size": list(annotation.size), "counts": annotation.counts}
                assert ff.Mask(annotation.image).counts == wanted["counts"]
            # Datumaro misreads "no label" on a cuboid_2d.
            assert found == wanted | ({"label": None} if wanted.get("label") == 2**31 - 1 else {})


@pytest.mark.parametrize("name", _NAMES.split())
@pytest.mark.slow
def test_a_set_reads_as_expected_before_and_after_rewriting(name, tmp_path):
    root = shared_path("datumaro", "golden", name)
    expected = json.loads((root / "expected.json").read_text())
    dataset = ff.open_dataset(root, encryption_key=expected["test_key"])
    check(dataset, expected, root)
    assert dataset.media_type == expected["media_type"]

    key = ff.generate_key()
    ff.write_datumaro(dataset, tmp_path / "sealed", encryption_key=key)
    ff.convert(tmp_path / "sealed", tmp_path / "json", to="datumaro", encryption_key=key)
    check(ff.open_dataset(tmp_path / "json"), expected)


@pytest.mark.parametrize("release", ["1.4.1", "1.6.1", "1.9.1", "1.10.0", "1.13.12"])
def test_items_are_written_byte_for_byte_as_that_release_does(release, tmp_path):
    root = shared_path("datumaro", "golden", f"release_{release.replace('.', '_')}")
    ff.convert(root, tmp_path / "out", to="datumaro_binary", release=release)

    def files(folder):
        contents = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*/*.*")}
        return {path: data.rpartition(b'{"media_type"')[2] for path, data in contents.items()}

    assert files(tmp_path / "out") == files(root) != {}
