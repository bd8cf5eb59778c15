"""No text in a cell loses a row, or joins two."""

import csv
import io
import random

import pytest

import framefeed as ff

pytestmark = pytest.mark.filterwarnings("error")

PIECES = [
    *'""\',;\t|\n\n# =\\é😀',
    "::",
    "word",
    "path",
    "label",
    "1",
    "--",
    "see x.mp4 too",
    "\x0b",
]
VIDEOS = [f"video{n}.mp4" for n in range(4)]


def with_csv(rows, separator, rng):
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.DictWriter(text, rows[0], delimiter=separator, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def with_pandas(rows, separator, rng):
    frame = pytest.importorskip("pandas").DataFrame(rows)
    return frame.to_csv(sep=separator, index=rng.random() < 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("write", [with_csv, with_pandas])
def test_every_row_comes_back(opened, touch, write):
    touch(*VIDEOS)
    rng, limit = random.Random(0), csv.field_size_limit()
    for _ in range(250):
        names = rng.sample(["path", "caption", "label"], 3)
        names = [each for each in names if each != "label" or rng.random() < 0.5]
        ending, rows = rng.choice([".mp4", ".mp4", ""]), []
        for n in range(rng.choice([1, 2, 5, 5, 5, 5, 30] * 9 + [1100])):
            caption = "".join(rng.choices(PIECES, k=rng.randrange(7)))
            caption += "long " * 30_000 * (rng.random() < 0.001)
            row = {"path": f"video{n % 4}{ending}", "caption": caption, "label": n}
            rows.append({name: row[name] for name in names})
        text = write(rows, rng.choice(",;\t|"), rng)

        found = [(each.key, each.label, each.fields["caption"]) for each in opened(text)]

        assert found == [(r["path"][:6], r.get("label"), r["caption"].strip()) for r in rows]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("ending", [".mp4", ""])
@pytest.mark.parametrize(
    "captions",
    [
        ["first", '"Stop he shouts', "third", '"Hello" he said'],
        ["first one", '"Stop he shouts', "third"],
        ["first", '"Stop'],
    ],
)
def test_stray_quotes_in_a_tsv_are_text(opened, touch, captions, ending):
    touch(*VIDEOS)
    rows = [
        f"video{n}{ending}\tbig {'cat' if n % 2 else 'dog'}\t{c}\n" for n, c in enumerate(captions)
    ]

    dataset = opened("".join(["video\tlabel\tcaption\n", *rows]))

    assert [sample.fields["caption"] for sample in dataset] == captions
    assert dataset.classes == ["big cat", "big dog"]


@pytest.mark.parametrize("ending", [".mp4", ""])
def test_quotes_in_a_tsv_that_could_be_one_cell_are_text_with_a_warning(opened, touch, ending):
    touch(*VIDEOS)
    captions = ['"Stop', "second", 'he said"']
    rows = [f"video{n}{ending}\t{caption}\n" for n, caption in enumerate(captions)]

    with pytest.warns(UserWarning, match="line 2.*could open a cell that ends on line 4"):
        dataset = opened("".join(["video\tcaption\n", *rows]))

    assert [sample.fields["caption"] for sample in dataset] == captions


def test_stray_quotes_in_a_csv_swallow_no_row(opened):
    with pytest.raises(ff.DatasetError, match=r"line 2.*quote is not closed"):
        opened('path,caption\ncat/a.mp4,"Stop\ncat/d.avi,he said"\n')


def test_a_caption_may_start_with_a_hash(opened):
    text = "caption,path\n# 1 hit,cat/a.mp4\n# a comment\nplain,cat/d.avi\n## Scene,cat/a.mp4\n"

    assert [each.fields["caption"] for each in opened(text)] == ["# 1 hit", "plain", "## Scene"]


def test_a_huge_cell_is_read_and_the_limit_of_csv_stays(opened):
    limit = csv.field_size_limit()

    assert (
        opened(f"path,caption\ncat/a.mp4,{'x' * 150_000}\n")[0].fields["caption"] == "x" * 150_000
    )
    assert csv.field_size_limit() == limit < 150_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_long_list_is_decoded_across_its_pieces(opened, recwarn, encoding):
    text = "path,caption\r\n" + "cat/a.mp4,plain\r\n" * 500 + "cat/d.avi,un café déjà\r\n" * 500

    captions = [each.fields["caption"] for each in opened(text.encode(encoding))]

    assert captions == ["plain"] * 500 + ["un café déjà"] * 500
    assert len(recwarn) == (encoding == "cp1252")
