"""The pool behind `pack`, `index` and the opening of datasets."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from framefeed._support.job_pool import JobPool


def where(task):
    return task, os.getpid(), threading.get_ident()


@pytest.mark.parametrize(
    ("options", "same_process"),
    [
        ({}, True),
        ({"threads": 3}, True),
        ({"processes": 1}, False),
        ({"processes": 1, "may_fork": True}, False),
    ],
)
@pytest.mark.slow
def test_results_come_in_order_from_where_they_were_asked_for(options, same_process):
    with JobPool(**options) as pool:
        tasks, processes, threads = zip(*pool.map(where, range(40)), strict=True)

    assert tasks == tuple(range(40))
    assert (os.getpid() in processes) == same_process
    assert not same_process or (threading.get_ident() in threads) == (not options)


def test_only_a_few_tasks_are_taken_ahead():
    tasks = itertools.count()

    with JobPool(threads=2) as pool:
        assert next(pool.map(str, tasks, ahead=3)) == "0"

    assert next(tasks) <= 2 * 3


def test_the_callers_executor_is_used_and_stays_open():
    with ThreadPoolExecutor(1) as executor:
        with JobPool(executor, processes=2) as pool:
            assert list(pool.map(where, [7])) == [executor.submit(where, 7).result()]

        assert executor.submit(abs, -1).result() == 1
