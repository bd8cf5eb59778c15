"""Text comes back as it was written, whatever script it is in."""

import random

import pytest

from framefeed._support.text import decode_text

SCRIPTS = ["abcXYZ012_-/", "éüß€", "猫犬動画", "видео", "😀©™±ÃÂ", "#$%&|~^{}", "مرحبا", "한국어"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-32-be"])
def test_unicode_is_never_taken_for_another_encoding(encoding):
    rng = random.Random(0)
    for _ in range(200):
        letters = "".join(rng.sample(SCRIPTS, rng.randint(1, 3)))
        words = ["".join(rng.choices(letters, k=rng.randint(1, 9))) for _ in range(6)]
        text = "".join(f"{word}.mp4,{word}\n" for word in words[: rng.randint(1, 6)])

        assert decode_text(text.encode(encoding), "list") == text


def test_the_whole_file_decides():
    text = "a.mp4,1\n" * 100_000 + "é.mp4,2\n"

    assert decode_text(text.encode(), "list") == text
    with pytest.warns(UserWarning, match="line 100001: not UTF-8"):
        assert decode_text(text.encode("cp1252"), "list") == text
