"""Keys, and what happens without the right one."""

import pickle
import traceback

import pytest

import framefeed as ff
from interop import content
from interop.content import KEY
from tests.datumaro.helpers import (
    DATA,
    copy_sample,
    image_media,
    open_sample,
    record,
    values,
    write_datum,
)

NAME = "1.10-mixed-encrypted"
SECRET = KEY[6:-1]


def refusal(kind, call):
    """The message of the error, which must not show the key even among local variables' reprs."""
    with pytest.raises(kind) as caught:
        call()
    assert SECRET[:20] not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_missing_wrong_and_altered_each_have_their_own_error(tmp_path):
    root = copy_sample(NAME, tmp_path)
    (root / "secret_key.txt").write_text(KEY)

    missing = refusal(ff.MissingKeyError, lambda: ff.open_dataset(root))
    wrong = refusal(ff.WrongKeyError, lambda: open_sample(NAME, encryption_key=ff.generate_key()))

    assert "no key was given" in missing and "secret_key.txt" in missing
    assert "train.datum: wrong key" in wrong


def test_a_change_in_any_token_is_noticed(tmp_path):
    path = copy_sample(NAME, tmp_path) / "annotations/train.datum"
    data = path.read_bytes()
    tokens = [at for at in range(len(data)) if data.startswith(b"gAAAAA", at)]
    assert len(tokens) == 6  # the key check, four sections and a blob
    for at in tokens:
        other = b"B" if data[at + 40] == ord("A") else b"A"
        path.write_bytes(data[: at + 40] + other + data[at + 41 :])
        message = refusal(ff.AlteredDataError, lambda: ff.open_dataset(path, encryption_key=KEY))
        assert f"offset {at} were altered" in message


def test_an_image_that_was_replaced_is_noticed(media, tmp_path):
    root = copy_sample(NAME, tmp_path)
    (root / "images/train/dir_every.png").write_bytes((media / "two.png").read_bytes())

    with pytest.raises(ff.AlteredDataError, match=r"dir_every\.png"):
        ff.open_dataset(root, encryption_key=KEY)[0].open()


@pytest.mark.parametrize(
    "saved",
    [
        KEY.encode(),
        f"{KEY}\r\n\r\n".encode("utf-8-sig"),
        f"{KEY}\r\n".encode("utf-16"),
        f' "{KEY}" \n'.encode(),
        KEY[6:].encode(),
    ],
    ids=["exact", "notepad", "powershell", "quoted", "no prefix"],
)
def test_a_key_file_is_read_however_it_was_saved(saved, tmp_path):
    (tmp_path / "key").write_bytes(saved)

    for given in (tmp_path / "key", str(tmp_path / "key"), saved):
        assert len(open_sample(NAME, encryption_key=given)) == 7


@pytest.mark.parametrize("variable", ["FRAMEFEED_ENCRYPTION_KEY", "FRAMEFEED_ENCRYPTION_KEY_FILE"])
def test_the_environment_gives_the_key_only_where_one_is_needed(variable, monkeypatch, tmp_path):
    (tmp_path / "key").write_text(KEY)
    monkeypatch.setenv(variable, str(tmp_path / "key") if variable.endswith("FILE") else KEY)

    assert ff.open_dataset(DATA / NAME).encrypted
    assert not ff.open_dataset(DATA / "1.10-mixed-binary").encrypted


def test_a_mistyped_or_misplaced_key_is_not_repeated(tmp_path):
    (tmp_path / "key").write_text(f"{KEY}\n{KEY}")

    for given in (KEY[:-2], KEY + "x", KEY[:30].encode(), tmp_path / "key", tmp_path / KEY):
        refusal(ff.WrongKeyError, lambda given=given: open_sample(NAME, encryption_key=given))


def test_a_plain_file_does_not_pass_for_an_encrypted_one(monkeypatch, tmp_path):
    root = copy_sample(NAME, tmp_path)
    plain = DATA / "1.10-mixed-binary/annotations/train.datum"
    (root / "annotations/train.datum").write_bytes(plain.read_bytes())
    monkeypatch.setenv("FRAMEFEED_ENCRYPTION_KEY", KEY)

    for path, key in ((root, None), (plain, KEY)):
        with pytest.raises(ff.DatasetError, match=r"train\.datum: not encrypted"):
            ff.open_dataset(path, encryption_key=key)


def test_no_repr_shows_the_key_and_no_pickle_holds_decrypted_items():
    dataset = open_sample(NAME)
    sample = dataset[0]
    sample.video.read(0, 4)
    shown = [dataset, vars(dataset), sample, vars(sample), vars(sample.video), sample.media]

    assert SECRET not in repr(shown)
    assert b"a red car" not in pickle.dumps(dataset)
    assert b"PNG" not in pickle.dumps(sample.video)


@pytest.mark.slow
def test_workers_read_encrypted_images_and_nothing_reaches_the_disk(media, monkeypatch, tmp_path):
    samples = [ff.Sample(media / name, fields={"secret": "plaintext"}) for name in content.IMAGES]
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    ff.write_datumaro(samples, tmp_path / "set", encryption_key=KEY, categories=["plaintext"])
    dataset = ff.open_dataset(tmp_path / "set", encryption_key=KEY)
    with ff.Loader(dataset, batch_size=2, workers=2, shuffle=False) as loader:
        (batch,) = loader

    assert list(map(content.number_shown, batch.frames)) == [1, 2]
    assert values(dataset)[0][2] == {"secret": "plaintext"}
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) == 3
    assert not any(
        word in data for data in written for word in (b"plaintext", b"\x89PNG", b"datum-")
    )


def test_the_key_file_is_not_copied_as_an_items_media(tmp_path):
    write_datum(tmp_path / "set", record("a", image_media("../../secret_key.txt")))
    (tmp_path / "set/images/s").mkdir(parents=True)
    (tmp_path / "set/secret_key.txt").write_text(KEY)

    with pytest.raises(ff.DatasetError, match="media is the key file"):
        ff.convert(tmp_path / "set", tmp_path / "out", to="datumaro")
