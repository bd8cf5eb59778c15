"""A worker's side of the queue of tasks."""

from __future__ import annotations

import os
import select
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from framefeed.loading.reading.fetch_ahead import FetchAhead
from framefeed.loading.reading.job import Task
from framefeed.loading.workers import messages

# A worker takes a few tasks and pauses, so that neighbouring batches go to different workers.
_MOST_TAKEN_AT_ONCE = 3
_PAUSE_SECONDS = 0.002


class ClaimedTask(NamedTuple):
    box: int
    serial: int
    task: Task


def claim_tasks(files: messages.WorkerFiles, ahead: FetchAhead) -> Iterator[ClaimedTask]:
    """Tasks in turn, until the caller goes. For remote data, they are claimed and fetched early."""
    claimed: deque[ClaimedTask] = deque()
    readable = select.poll()
    readable.register(files.tasks, select.POLLIN)
    while True:
        for _ in range(_MOST_TAKEN_AT_ONCE):
            if (
                claimed
                and sum(len(each.task) for each in claimed) - len(claimed[0].task) >= ahead.depth
            ):
                break
            try:
                ticket = os.read(files.tasks, messages.TICKET.size)
            except BlockingIOError:
                break
            if not ticket:
                return
            box, length = messages.TICKET.unpack(ticket)
            claimed.append(ClaimedTask(box, *messages.collect(files.boxes, box, length)))
            ahead.expect(claimed[-1].task.draws)
        else:
            if not ahead.has_arrived(claimed[0].task.draws, _PAUSE_SECONDS):
                continue  # there is nothing to decode yet, so start more requests
        if claimed:
            yield claimed.popleft()
        else:
            readable.poll()
