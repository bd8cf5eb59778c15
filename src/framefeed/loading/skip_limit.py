"""Warns of unreadable samples, and ends a run that is losing too many of them."""

from __future__ import annotations

import numbers
from dataclasses import astuple, dataclass

from framefeed._support.arguments import number, whole
from framefeed._support.warning import warn
from framefeed.errors import DatasetError, OptionError
from framefeed.loading.order.meeting import Meeting
from framefeed.loading.order.steps import Order, OrderOptions, Place
from framefeed.loading.workers.pending_batch import Delivery

TRIED_IN_VAIN = 100  # with this many tried and none read, an epoch is an error
_WARNING_GROWTH = 4
_STEPS_BETWEEN_MEETINGS = 100
_LONGEST_ERROR = 500


def nothing_read(tried: int, epoch: int, where: str, cause: str) -> DatasetError:
    return DatasetError(
        f"None of the {tried:,} samples tried in epoch {epoch}{where} could be read. Check that "
        f"the dataset's storage can still be reached. {cause}"
    )


@dataclass
class _EpochCount:
    """What has become of one rank's samples in an epoch so far."""

    rank: int
    read: int = 0
    skipped: int = 0
    last_error: str = ""


class SkipLimit:
    """Follows the delivered batches. An error is kept until the loader is ready to raise it.

    Several ranks judge their counts together and at the same steps, so all of them raise or none.
    """

    def __init__(self, on_error: str, max_skipped: float | None) -> None:
        if max_skipped is not None and on_error == "raise":
            raise OptionError('max_skipped needs on_error="skip" or on_error="replace".')
        if isinstance(max_skipped, numbers.Integral):
            max_skipped = whole("max_skipped", max_skipped, 0)
        elif max_skipped is not None:
            max_skipped = number("max_skipped", max_skipped, 0, 1)
        self._on_error, self._max_skipped = on_error, max_skipped
        self._total, self._warn_at = 0, 1
        self._count = _EpochCount(0)
        self._next_place: Place | None = None
        self._meeting: Meeting | None = None
        self._error: DatasetError | None = None
        self.ranks_agree = True
        """Whether every rank has an error at the same step, so that none waits for another."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_meeting": None, "_next_place": None}

    def raise_error(self) -> None:
        """Raise the error that the last batch has led to, if there is one, and only once."""
        error, self._error = self._error, None
        if error is not None:
            raise error

    def before_step(self, order: Order, options: OrderOptions, place: Place) -> None:
        self.raise_error()
        if place == self._next_place:
            return
        self._count, self._next_place, self._meeting = _EpochCount(options.rank), place, None
        is_watched = self._on_error == "skip" or self._max_skipped is not None
        if is_watched and options.world_size > 1:
            loop = f"{order.length}/{options.batch_size}/{place.epoch}"
            self._meeting = Meeting.join(loop, options.world_size)
        self.ranks_agree = options.world_size == 1 or self._meeting is not None

    def after_step(self, order: Order, options: OrderOptions, delivery: Delivery) -> None:
        if self._on_error == "raise":
            return
        count, self._next_place = self._count, delivery.after
        count.read += len(delivery.batch)
        count.skipped += len(delivery.skipped)
        if delivery.skipped:
            count.last_error = delivery.skipped[-1].error[:_LONGEST_ERROR]
        steps_left = len(order.step_positions(delivery.after))
        if not steps_left or self._is_checked_early(steps_left):
            counts = [count]
            if self._meeting is not None:
                facts = self._meeting.exchange(steps_left, astuple(count))
                counts = [_EpochCount(*fact) for fact in facts]
            samples = order.length * len(counts) / options.world_size
            self._error = self._judge(counts, samples, delivery.after.epoch, not steps_left)
            if self._error is not None:
                self._next_place = None  # a loop that goes on counts afresh
        self._total += len(delivery.skipped)
        if self._total >= self._warn_at:
            self._warn(delivery)

    def _is_checked_early(self, steps_left: int) -> bool:
        if self._max_skipped is None or not self.ranks_agree:
            return False
        return self._meeting is None or steps_left % _STEPS_BETWEEN_MEETINGS == 0

    def _judge(
        self, counts: list[_EpochCount], samples: float, epoch: int, is_over: bool
    ) -> DatasetError | None:
        """`counts` are of the ranks that read `samples` in a whole epoch."""
        worst = max(counts, key=lambda count: (not count.read, count.skipped))
        read, skipped = sum(each.read for each in counts), sum(each.skipped for each in counts)
        where = f" on rank {worst.rank}" * (len(counts) > 1)
        cause = f"The last error{where} was: {worst.last_error}"
        tried_in_vain = 0 if worst.read else worst.skipped if read else skipped
        if is_over and tried_in_vain >= TRIED_IN_VAIN:
            return nothing_read(tried_in_vain, epoch, where * bool(read), cause)
        limit = self._max_skipped
        if limit is not None and skipped > (limit if isinstance(limit, int) else limit * samples):
            return DatasetError(
                f"Epoch {epoch} has had more unreadable samples ({skipped:,}) than "
                f"max_skipped={limit} allows. Find them with framefeed.check, or raise the limit. "
                f"{cause}"
            )
        return None

    def _warn(self, delivery: Delivery) -> None:
        while self._warn_at <= self._total:
            self._warn_at *= _WARNING_GROWTH
        done = "skipped" if self._on_error == "skip" else "replaced"
        warn(
            f"The loader has {done} {self._total:,} unreadable sample{'s' * (self._total > 1)} so "
            f"far, and lists each in `skipped`. The last error was: {delivery.skipped[-1].error}"
        )
