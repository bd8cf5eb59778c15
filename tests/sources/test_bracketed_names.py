"""A name with brackets, such as `dog [x]`, is a pattern only if nothing has that name."""

import shutil

import pytest
from PIL import Image

import framefeed as ff
from tests.support import read_barcodes, render, write_video


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("brackets")
    for number, name in enumerate(["dog [x]/a/0", "dog [x]/b [1]/1 [id]", "dog x/a/2", "dog y/3"]):
        write_video(root / f"{name}.mp4", 2, first=number)
    (root / "frames [x]").mkdir()
    Image.fromarray(render(7, (72, 128))).save(root / "frames [x]" / "0.png")
    return root


@pytest.fixture(params=["web", "hub", pytest.param("bucket", marks=pytest.mark.slow)])
def upload(request):
    """Puts a folder's files on a server, and returns their URL."""
    server = request.getfixturevalue(request.param)

    def put(folder):
        if request.param == "web":
            server.listings = True
            shutil.copytree(folder, server.root, dirs_exist_ok=True)
            return server.url
        paths = (path for path in folder.rglob("*") if path.is_file())
        contents = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        if request.param == "hub":
            server.push(contents)
            return server.root
        for name, content in contents.items():
            server.put(name, content)
        return server.url

    return put


def shown(source):
    return [read_barcodes(sample.open()[:1])[0] for sample in ff.open_dataset(source)]


def test_a_name_that_exists_is_no_pattern(files, upload):
    url = upload(files)

    assert ff.open_dataset(f"{url}/dog [x]").classes == ["a", "b [1]"]
    assert shown(f"{url}/dog [x]") == [0, 1]
    assert shown(f"{url}/dog [x]/b [1]/1 [id].mp4") == [1]
    assert shown(f"{url}/dog [x]/a/*.mp4") == [0]
    assert read_barcodes(ff.VideoDecoder(ff.ImageSequence(f"{url}/frames [x]"))[:]) == [7]


def test_any_other_is(files, upload):
    url = upload(files)

    assert shown(f"{url}/dog%20y/[0-9].mp4" if "http" in url else f"{url}/dog [w-z]/3.mp4") == [3]


def test_an_index_of_such_a_folder_notices_a_new_file(files, upload, tmp_path):
    url = upload(files)
    assert ff.index(f"{url}/dog [x]", workers=0).num_videos == 2
    assert shown(f"{url}/dog [x]") == [0, 1]

    write_video(tmp_path / "more" / "dog [x]" / "a" / "9.mp4", 2, first=9)
    upload(tmp_path / "more")

    with pytest.warns(UserWarning, match="has changed"):
        assert shown(f"{url}/dog [x]") == [0, 9, 1]


def test_wildcards_below_such_a_local_folder_find_its_own_files(files, tmp_path):
    root = shutil.copytree(files, tmp_path / "copy")
    pattern = f"{root}/dog [x]/**/*.mp4"
    assert shown(pattern) == [0, 1]
    assert shown(f"{root}/dog [w-x]/a/*.mp4") == [2]
    assert ff.index(pattern, workers=0).num_videos == 2
    assert shown(pattern) == [0, 1]

    write_video(root / "dog [x]" / "a" / "9.mp4", 2, first=9)

    with pytest.warns(UserWarning, match="has changed"):
        assert shown(pattern) == [0, 9, 1]
