"""`check`: finds the videos that would stop or slow down training."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from framefeed._support.arguments import positive, whole
from framefeed._support.job_pool import worker_count
from framefeed._support.jobs import ProcessExecutor, TaskLostError
from framefeed.datasets import Sample
from framefeed.datasets.episodes.faults import CheckedEpisode, CheckedEpisodes
from framefeed.datasets.ranges import TimeRange, frames_in
from framefeed.datasets.sample import for_video, short_name
from framefeed.errors import FramefeedError, FrameNotFoundError
from framefeed.loading.workers.messages import dumps_with_code
from framefeed.packing.plan import check_sample
from framefeed.sources import identity_of
from framefeed.tools.check_report import CheckReport, Problem, version_for
from framefeed.tools.inputs import Data, as_dataset
from framefeed.tools.inspection import VideoFindings, inspect
from framefeed.tools.progress import Progress, no_progress

_RANGES_NAMED = 3
_FEW_FRAMES = 30  # decoding so many costs no more than reaching one clip
_QUEUED_PER_WORKER = 2
_WITHOUT_SOUND = "If the sound is not needed, pass audio=False."


class _VideoUse(NamedTuple):
    """The frames of a video that one sample may read."""

    sample_index: int
    name: str | None
    key: str | None
    start: int
    stop: int | None
    times: TimeRange | None
    is_frame: bool  # whether it is an annotated frame, around which a sampler reads a clip
    row: tuple[CheckedEpisode, int] | None


_Uses = list[_VideoUse]  # of one video


def check(
    source: Data,
    *,
    quick: bool = False,
    audio: bool = True,
    max_keyframe_spacing: int = 300,
    workers: int | None = None,
    timeout: float | None = 300.0,
    progress: Progress = no_progress,
    **dataset_options: Any,
) -> CheckReport:
    """Decode all frames and sound of a dataset, and report unreadable, damaged and slow samples.

        dataset = check(dataset).usable(dataset)

    A video that several samples share is decoded once, and its damage counts only against those
    from which a sampler could reach it. The report's `notes` name the videos that are HDR, whose
    pixels are not square, or that have a further sound track which cannot be read. In a robot
    dataset, a row whose frame is missing is unreadable, and an episode with a wrong offset or
    pointer is misplaced.

    Args:
        source: What `open_dataset` takes, with its options; or any sequence of samples.
        quick: Decode only each video's first frame and sound, which misses damage further in.
        audio: False leaves the sound unchecked, for training that does not use it.
        max_keyframe_spacing: A video with more frames from one keyframe to the next is slow. So
            is one that must be decoded whole whenever it is opened.
        workers: Processes; by default one for each core. A video that crashes one is unreadable.
            0 reads in the caller, without that protection.
        timeout: A video that yields no frame for this many seconds is unreadable.
        progress: Called with the name of a stage, how much of it is done, and its total.
    """
    workers = worker_count(workers)
    timeout = None if timeout is None else positive("timeout", timeout)
    whole("max_keyframe_spacing", max_keyframe_spacing)
    dataset = as_dataset(source, dataset_options)
    videos, problems = _list_videos(dataset, progress)
    notes: list[Problem] = []

    progress("Checking videos", 0, len(videos))
    inspect_one = partial(inspect, quick=quick, audio=audio)
    with closing(_inspect_all(dataset, videos, inspect_one, workers, timeout)) as results:
        for done, (uses, future) in enumerate(results, 1):
            try:
                found = future.result()
            except Exception as error:  # whatever it is, a loader would meet it too
                why = _failure(error, dataset[uses[0].sample_index], uses[0].name)
                problems += [Problem(use.sample_index, use.key, "unreadable", why) for use in uses]
            else:
                problems += [
                    Problem(use.sample_index, use.key, *problem)
                    for use in uses
                    for problem in _problems_of(use, found, max_keyframe_spacing)
                ]
                notes += [
                    Problem(use.sample_index, use.key, kind, f"{found.name}: {text}")
                    for use in uses
                    for kind, text in found.notes
                ]
            progress("Checking videos", done, len(videos))
    for each in (problems, notes):
        each.sort(key=lambda problem: (problem.sample_index, problem.kind, problem.message))
    counts, version = (len(dataset), len(videos)), version_for(problems)
    return CheckReport(*counts, bool(quick), tuple(problems), version, tuple(notes))


def _list_videos(
    dataset: Sequence[Sample], progress: Progress
) -> tuple[list[_Uses], list[Problem]]:
    """The uses of each video, and the samples that cannot even be made."""
    videos: dict[Hashable, _Uses] = {}
    problems, episodes = [], CheckedEpisodes()
    for index in range(len(dataset)):
        try:
            sample = dataset[index]
        except (FramefeedError, OSError) as error:
            problems.append(Problem(index, None, "unreadable", f"sample {index}: {error}"))
            continue
        check_sample(sample, index)
        row = None if sample.row is None else (episodes.of(sample.row), sample.row.position)
        if row is not None:
            problems += [Problem(index, sample.key, *each) for each in row[0].table_problems()]
        for name in () if row and row[0].error else sample.video_names:
            start, stop = for_video(sample.frame_range, name) or (0, None)
            identity = _identity(for_video(sample.video, name), dataset) or (index, name)
            is_frame = sample.timeline is not None
            times = for_video(sample.time_range, name)
            use = _VideoUse(index, name, sample.key, start, stop, times, is_frame, row)
            videos.setdefault(identity, []).append(use)
        progress("Listing samples", index + 1, len(dataset))
    return list(videos.values()), problems


def _identity(video: Any, dataset: Sequence[Sample]) -> Hashable:
    """The video's identity, or None if to keep it would hold a lazy dataset's bytes in memory."""
    with suppress(FramefeedError):  # inspecting the video will report it
        identity = identity_of(video)
        if isinstance(identity, str) or (video is not None and isinstance(dataset, list | tuple)):
            return identity
    return None


def _inspect_all(
    dataset: Sequence[Sample],
    videos: list[_Uses],
    inspect_one: Callable[..., VideoFindings],
    workers: int,
    timeout: float | None,
) -> Generator[tuple[_Uses, Future[VideoFindings]], None, None]:
    """The uses of each video with its finished inspection, in the order that they end."""
    running: dict[Future[VideoFindings], _Uses] = {}
    with ProcessExecutor(max(workers, 1), timeout=timeout) as pool:
        for uses in videos:
            call = partial(inspect_one, dataset[uses[0].sample_index], uses[0].name)
            running[_submit(call, pool if workers else None)] = uses
            if len(running) > _QUEUED_PER_WORKER * workers:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future
        for future in as_completed(running):
            yield running[future], future


def _submit(call: partial[VideoFindings], pool: ProcessExecutor | None) -> Future[VideoFindings]:
    if pool is not None:
        with suppress(pickle.PicklingError, TypeError):  # an open file cannot leave this process
            return pool.submit(_load_and_call, dumps_with_code(call))
    future: Future[VideoFindings] = Future()
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)
    return future


def _load_and_call(call: bytes) -> Any:
    return pickle.loads(call)()


def _failure(error: Exception, sample: Sample, name: str | None) -> str:
    video = short_name(for_video(sample.video, name))
    if isinstance(error, TaskLostError):
        return f"{video}: {error}. Replace the file, or check the storage and the timeout."
    if isinstance(error, FramefeedError):
        return str(error)
    return f"{video}: {type(error).__name__}: {error}"


def _problems_of(use: _VideoUse, found: VideoFindings, spacing: int) -> Iterator[tuple[str, str]]:
    """The kind and message of each problem that a sample has with a video that opens."""
    if use.row is not None:
        episode, position = use.row
        times, lead = found.timestamps, found.lead_seconds
        yield from episode.video_problems(position, str(use.name), found.name, times, lead)
        if (frames := episode.frame_range(position, str(use.name))) is None:
            return
        use = use._replace(start=frames[0], stop=frames[1])
    for kind, cause in _judge(found, use, spacing):
        yield kind, f"{found.name}: {cause}"


def _judge(found: VideoFindings, use: _VideoUse, max_spacing: int) -> Iterator[tuple[str, str]]:
    count = len(found.timestamps)
    if use.times is not None:
        try:
            frames = frames_in((use.start, use.stop), use.times, found.timestamps, found.duration)
        except FrameNotFoundError as error:
            yield "unreadable", str(error)
            return
        is_open = frames.stop == count and (use.times[1] is None or use.times[1] > found.duration)
        use = use._replace(start=frames.start, stop=use.stop if is_open else frames.stop)
    start = 0 if use.is_frame else use.start
    stop = count + 1 if use.stop is None or use.is_frame else use.stop
    damaged = [f"{a} to {b - 1}" for a, b in found.damaged if a < stop and start < b]
    faults = ["the file ends early"] if found.truncated and stop > count else []
    if damaged:
        more = ", and more," if len(damaged) > _RANGES_NAMED else ""
        faults.append(f"frames {', '.join(damaged[:_RANGES_NAMED])}{more} cannot be decoded")
    sound_faults = _sound_faults(found, start, stop)
    if use.start >= count:
        cause = f"the sample starts at frame {use.start}, but the video has {count}"
        yield "unreadable", f"{cause}. Correct its frame_range."
    elif faults:
        faults += [] if found.truncated else sound_faults
        yield "damaged", f"{', and '.join(faults)}. Replace the file."
    elif found.unreadable_sound:
        yield "unreadable", f"{found.unreadable_sound} {_WITHOUT_SOUND}"
    elif sound_faults:
        yield "damaged", f"{', and '.join(sound_faults)}. Replace the file. {_WITHOUT_SOUND}"
    elif found.keyframe_spacing > max_spacing:
        cause = f"keyframes are up to {found.keyframe_spacing:,} frames apart"
        yield "slow", f"{cause}. `framefeed pack --transcode` brings them closer."
    elif found.opens_by_decoding and count > _FEW_FRAMES:
        yield "slow", "opening it decodes all of it. `framefeed index` does that once."


def _sound_faults(found: VideoFindings, start: int, stop: int) -> list[str]:
    """What is wrong with each track while the frames from `start` up to `stop` show."""
    times = found.timestamps
    begin, end = (times[frame] if frame < len(times) else found.duration for frame in (start, stop))
    spans: dict[int, list[str]] = {}
    for each in found.damaged_sound:
        if each.start < end and begin < each.stop:
            spans.setdefault(each.track, []).append(f"{each.start:.2f} to {each.stop:.2f} s")
    faults = []
    for track, named in spans.items():
        which = f"sound track {track}" if found.audio_tracks > 1 else "the sound"
        more = ", and more," if len(named) > _RANGES_NAMED else ""
        faults.append(f"{which} from {', '.join(named[:_RANGES_NAMED])}{more} cannot be decoded")
    return faults
