"""Starts a loader's workers in the best way that works."""

from __future__ import annotations

from framefeed._support.warning import warn
from framefeed.backends import get_video_backend
from framefeed.loading.reading.job import ReadingJob
from framefeed.loading.workers.open_files import find_open_files
from framefeed.loading.workers.pool import Pool, WorkerError
from framefeed.loading.workers.processes import start_methods
from framefeed.loading.workers.threads import ThreadPool, stays_on


def start_pool(
    job: ReadingJob,
    workers: int,
    start_method: str | None,
    timeout: float | None,
    device: str | None,
) -> Pool | ThreadPool | None:
    """A pool of workers, or None, with a warning, if they could not read the right bytes."""
    if device is not None and start_method is None and stays_on(job, device):
        return ThreadPool(job, workers, device, timeout)
    job.default_backend = get_video_backend()
    method, *last_resort = start_methods(job.reader.backend, start_method)
    try:
        return Pool(job, workers, method, timeout)
    except WorkerError as error:
        if method == "reopen":
            paths = ", ".join(file.path for file in find_open_files())
            warn(
                f"Workers cannot be forked while a file is open for reading ({paths}), nor be "
                f"spawned ({error.__cause__ or error}). So samples are read in this process, "
                "which is slower. Open the file only while it is read, or pass workers=0."
            )
            return None
        if not last_resort:
            raise
        warn(
            "The workers are forked although other threads or CUDA make that unsafe, so they "
            f"may hang. Spawning them has failed. {error}"
        )
        return Pool(job, workers, "fork", timeout)
