"""Datumaro exports and framefeed reads; framefeed writes and Datumaro reads."""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import framefeed as ff
from framefeed.datasets.formats.datumaro import write_datumaro
from interop import content, ours

PLAIN = {"binary": ("datumaro_binary", None), "json": ("datumaro", None)}
ALL = PLAIN | {"encrypted": ("datumaro_binary", content.KEY)}


def ask(python, jobs):
    done = subprocess.run(
        [python, "-m", "interop.peer"],
        input=json.dumps(jobs, default=str),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    answer = json.loads(done.stdout)
    return answer["version"], answer["results"]


def difference(found, expected, where="dataset"):
    """The first place at which two values differ, or None."""
    if found == expected:
        return None
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        keys = list(found)
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        keys = range(len(found))
    else:
        return f"{where} is {found!s:.2000}, not {expected!s:.300}"
    return next(filter(None, (difference(found[k], expected[k], f"{where}.{k}") for k in keys)))


def expected(items):
    return {"infos": content.INFOS, "items": content.as_read(items)}


def check(python, release, forms, folder, media):
    """Yields the title of each check, and its fault or None."""
    exports = [
        {"do": "export", "path": folder / f"{name}-{kind}", "form": form, "key": key}
        | {"name": name, "media": media}
        for name in content.ORDINARY
        for kind, (form, key) in forms.items()
    ]
    version, failures = ask(python, exports)
    sources = {}
    for job, failure in zip(exports, failures, strict=True):
        items, title = content.ORDINARY[job["name"]], job["path"].name
        if failure is None:
            dataset = ff.open_dataset(job["path"], encryption_key=job["key"])
            found = {"infos": dataset.infos, "items": ours.describe(dataset)}
            failure = difference(found, expected(items))
            failure = failure or difference(dataset.categories, content.CATEGORIES)
            sources[title] = dataset, items
        yield f"framefeed reads {title} of Datumaro {version}", failure
    for name, items in content.AWKWARD.items():
        sources[name] = ours.build_subsets(items, media), items

    reads, wanted = [], []
    about = {"categories": content.CATEGORIES, "infos": content.INFOS, "release": release}
    for name, (samples, items) in sources.items():
        for kind, (form, key) in forms.items():
            path = folder / "ours" / f"{name} as {kind}"
            write_datumaro(samples, path, to=form, encryption_key=key, **about)
            reads.append({"do": "read", "path": path, "form": form, "key": key})
            wanted.append(expected(items))
    for job, found, items in zip(reads, ask(python, reads)[1], wanted, strict=True):
        yield f"Datumaro {version} reads {job['path'].name}", difference(found, items)


def check_stand_ins(python, release, folder, media):
    """Datumaro reads what the binary format holds in place of the types that it lacks."""
    annotations = [
        ff.RotatedBbox(8, 8, 6, 2, 30),
        ff.Skeleton([1, 2, 3, 4], [2, 1], [{}, {"side": "left"}]),
        ff.UnknownAnnotation("hologram", {"depth": 3}),
    ]
    sample = ff.Sample(media / "one.png", annotations=annotations)
    with warnings.catch_warnings(action="ignore"):
        write_datumaro([sample], folder, categories=content.CATEGORIES, release=release)
    job = {"do": "read", "path": folder, "form": "datumaro_binary", "key": None}
    version, (found,) = ask(python, [job])
    if isinstance(found, dict):
        found = [[each["type"], each.get("points")] for each in found["items"][0]["annotations"]]
    wanted = [["bbox", [5, 7, 11, 9]], ["points", [1, 2, 3, 4]], ["caption", None]]
    return f"Datumaro {version} reads stand-ins", difference(found, wanted)


def main():
    parser = argparse.ArgumentParser(prog="interop/run.sh", description=__doc__)
    parser.add_argument("pythons", nargs=2, help="of Datumaro 1.10, and of the current release")
    parser.add_argument("--keep", type=Path, help="leave the datasets in this new folder")
    arguments = parser.parse_args()
    old, current = arguments.pythons
    warnings.filterwarnings("ignore", ".*NOT encrypted")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).absolute()
        media = ours.write_media(folder / "media")
        results = [
            *check(old, "1.10", ALL, folder / "1.10", media),
            *check(current, None, PLAIN, folder / "current", media),
            check_stand_ins(old, "1.10", folder / "1.10" / "stand-ins", media),
            check_stand_ins(current, None, folder / "current" / "stand-ins", media),
        ]
    for title, fault in results:
        print(f"FAILED  {title}: {fault}" if fault else f"ok      {title}")
    failed = sum(bool(fault) for _, fault in results)
    print(f"{len(results) - failed} of {len(results)} checks passed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
