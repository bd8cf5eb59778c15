"""Races framefeed against the rivals and the floor on a list of requests, on one thread."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache, partial

import framefeed as ff
from benchmarks import rivals
from benchmarks.agreement import Expected
from benchmarks.floor import floor_jobs
from benchmarks.request import Opener, Read, Request, serve
from benchmarks.results import Result
from benchmarks.timing import OURS, Job, race
from benchmarks.workloads import Bench

FLOOR = "floor"
_FINALISTS = 3
_CLOSE = 1.3  # a configuration this many times slower than the best in the heat is out


def open_ours(request: Request, *, backend: str | None, threads: int = 1) -> Read:
    video = ff.VideoDecoder(request.source, backend=backend, threads=threads)
    return partial(video.get_frames_at, crop=request.crop, size=request.size)


def compare_reads(
    bench: Bench,
    name: str,
    task: str,
    requests: list[Request],
    *,
    target: float,
    heat: int,
    keep_open: bool = False,
) -> Result:
    """The fastest rival's CPU time over framefeed's; wall time, if an accelerator decodes.

    The first `heat` requests choose the rivals' configurations that run the whole race.
    With `keep_open`, each video is opened once, outside the timing.
    """
    make_jobs = _jobs_on_open_videos if keep_open else _jobs
    ours = make_jobs(partial(open_ours, backend=bench.backend), requests)
    notes: list[str] = []
    others = finalists(requests, heat, notes, make_jobs)
    if bench.on_cpu:
        others[FLOOR] = floor_jobs(requests)
    else:
        notes.append(f"Wall time, with framefeed on {bench.backend} and the peers on the CPU")
        Expected(requests[0]).require(OURS, ours[0]())
    clock = time.process_time if bench.on_cpu else time.perf_counter
    # In pairs: whoever follows a twin finds its code in the caches, which is worth up to a tenth.
    duels = {each: race({OURS: ours, each: others[each]}, bench.rounds, clock) for each in others}
    relative = {each: times[each] / times[OURS] for each, times in duels.items()}
    closest = min(relative.keys() - {FLOOR}, key=relative.__getitem__)
    times = {each: share * duels[closest][OURS] for each, share in ({OURS: 1} | relative).items()}
    return against_fastest(name, task, times, target, notes)


def against_fastest(
    name: str, task: str, milliseconds: dict[str, float], target: float, notes: list[str]
) -> Result:
    """The result of a race between `OURS`, any rivals and perhaps `FLOOR`."""
    rival = min(milliseconds.keys() - {OURS, FLOOR}, key=milliseconds.__getitem__)
    ours = milliseconds[OURS]
    return Result(
        name,
        task,
        milliseconds[rival] / ours,
        target,
        rival=rival,
        milliseconds=milliseconds,
        over_floor=ours / milliseconds[FLOOR] if FLOOR in milliseconds else None,
        notes=notes,
    )


def _jobs(opener: Opener, requests: list[Request]) -> list[Job]:
    return [partial(serve, opener, request) for request in requests]


def _jobs_on_open_videos(opener: Opener, requests: list[Request]) -> list[Job]:
    by_source = {request.source: request for request in requests}
    reads = {source: opener(request) for source, request in by_source.items()}
    return [partial(reads[request.source], request.indices) for request in requests]


def finalists(
    requests: list[Request],
    heat: int,
    notes: list[str],
    make_jobs: Callable[[Opener, list[Request]], list[Job]] = _jobs,
) -> dict[str, list[Job]]:
    """The jobs of the fastest configurations that agree with framefeed, fastest first.

    Adds to `notes` why a configuration that fails, or is fast but wrong, is left out.
    """
    entrants, failures = {}, {}
    for name, opener in rivals.configurations(requests[0]).items():
        try:
            opener(requests[0])([0])  # also pays for whatever it sets up once
            entrants[name] = make_jobs(opener, requests)
        except Exception as error:  # its message may hold paths of this machine
            failures.setdefault(type(error).__name__, []).append(name)
    notes += [f"{kind} from {'; '.join(names)}" for kind, names in failures.items()]
    times = race({name: jobs[:heat] for name, jobs in entrants.items()}, rounds=1)

    expected = cache(lambda number: Expected(requests[number]))
    chosen: dict[str, list[Job]] = {}
    for name in sorted(times, key=times.__getitem__):
        if len(chosen) == _FINALISTS or any(times[name] > _CLOSE * times[n] for n in chosen):
            break
        library = name.partition(":")[0]
        if sum(other.startswith(library) for other in chosen) == _FINALISTS - 1:
            continue  # near twins must not crowd out the other libraries
        objections = (expected(n).objection(job()) for n, job in enumerate(entrants[name]))
        if objection := next(filter(None, objections), None):
            notes.append(f"{name} {objection} in a request, and is left out")
        else:
            chosen[name] = entrants[name]
    if not chosen:
        raise SystemExit("No rival returns the frames that framefeed does:\n" + "\n".join(notes))
    return chosen
