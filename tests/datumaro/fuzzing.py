"""Mutates Datumaro's own files. `python -m tests.datumaro.fuzzing COUNT [FIRST]` runs longer."""

import contextlib
import json
import random
import resource
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import framefeed as ff
from framefeed.annotations import Placement, from_json, to_json
from framefeed.datasets.formats.datumaro import open_datumaro
from tests.datumaro.helpers import DATA, SAMPLES, key_of

_NUMBERS = [0, 1, 2, 4, 5, 6, 15, 16, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1]
_VALUES = [None, True, -1, 0, 1.5, 2**70, 10**400, float("nan"), "", "x", "\0", "\ud800", "../.."]
_VALUES += [[], [1], [[1, 2], [3]], ["a", 1], [None, None], [-1, 2**40], {}, {"path": 1}]
_CROP = Placement.of((16, 24), (5, 7), crop=(1, 2, 9, 9), flip=True)


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, other = rng.randrange(len(data)), rng.randrange(len(data))
        match rng.randrange(8):
            case 0 | 1 | 2:
                data[at] ^= 1 << rng.randrange(8)
            case 3 | 4 | 5:
                data[at : at + 4] = struct.pack("<I", rng.choice(_NUMBERS))
            case 6:
                piece = data[other : other + rng.randrange(1, 60)]
                data[at : at + len(piece)] = piece
            case 7:
                data[at : at + rng.randrange(8)] = rng.randbytes(rng.randrange(1, 8))
    return data


def mutate_json(data, rng):
    """Still JSON, but with one value replaced or removed."""

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    form = json.loads(data)
    owner, key = rng.choice(list(places(form)))
    owner[key] = rng.choice(_VALUES)
    if rng.random() < 0.1:
        del owner[key]
    return json.dumps(form).encode()


def use(dataset):
    for position, sample in enumerate(dataset):
        assert dataset[position].key == sample.key
        with contextlib.suppress(ff.DatasetError):  # a path that leads outside
            _ = sample.video
        _ = sample.media and sample.media.exists
        if sample.timeline is not None:
            sample.timeline.get(sample.anchor)
        for annotation in sample.annotations:
            from_json(to_json(annotation.transformed(_CROP)))


def fuzz(folder, seeds):
    """Counts the outcomes. Any exception but a clear refusal is a fault, and is raised."""
    originals = [path for name in SAMPLES for path in sorted((DATA / name).glob("annotations/*"))]
    originals += [
        path for path in originals if path.stem == "train" and not key_of(path.parts[-3])
    ] * 3
    outcomes = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        original = rng.choice(originals)
        mutate = mutate_json if original.suffix == ".json" and rng.random() < 0.7 else mutate_bytes
        path = folder / "annotations" / original.name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(mutate(original.read_bytes(), rng))
        try:
            use(open_datumaro(path, encryption_key=key_of(original.parts[-3])))
            outcomes["read"] += 1
        except ff.FramefeedError:
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    return outcomes


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))  # a huge allocation then fails
    with tempfile.TemporaryDirectory() as temporary:
        print(dict(fuzz(Path(temporary), range(first, first + count))))
