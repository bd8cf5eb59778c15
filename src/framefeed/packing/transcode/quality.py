"""Chooses the quality of each group of pictures, from what the earlier ones cost."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

_MIN_PSNR = 38.05  # of every group, whatever that costs
_LOW_PSNR = 38.3  # aimed at where bytes are short; a little higher, so that few groups are redone
_GOOD_PSNR = 40.0  # aimed at where they are not
_MIN_STEADY_PSNR = 38.4  # still 38 against a source that another library has resized
_STEADY_PSNR = 39.2  # aimed at where time counts: scenes must change much for a group to be redone
_ESTIMATE_EXCESS = 0.3  # dB by which a trial flatters its group on real footage, give or take 0.4
_GROWTH = 1.1  # of the video's bytes, which leaves room for sound, tar headers and hard videos
_MIN_BUDGET = 16_000  # less is not worth any quality
_MIN_SHARE = 0.8  # of the even budget, so that a video's end does not pay for all of its start
_BEST_CRF, _USUAL_CRF, _WORST_CRF = 1.0, 23.0, 30.0
_WORST_STEADY_CRF = 27.0  # or a small thing on a still background would pay for its high PSNR

# How x264 responds to its CRF, measured on real footage.
_DECIBELS_PER_CRF = 0.63
_CRF_PER_DOUBLING = 5.7


class QualityControl(ABC):
    """Encode a group at `crf` and pass the result to `accepts`, until that is true."""

    crf: float

    def begin(self, estimate: Callable[[], float]) -> None:
        """Before the first group. `estimate` tries a few of its frames at `crf`, for a PSNR."""
        return  # most have no use for a trial

    @abstractmethod
    def accepts(self, frames: int, size: int, psnr: float) -> bool: ...


class FixedQuality(QualityControl):
    """One CRF for every group, whatever comes of it."""

    def __init__(self, crf: float) -> None:
        self.crf = crf

    def accepts(self, frames: int, size: int, psnr: float) -> bool:
        return True


class SteadyQuality(QualityControl):
    """Keeps the PSNR above the floor, and seldom encodes a group twice. Bytes do not count."""

    def __init__(self) -> None:
        self.crf = _USUAL_CRF

    def begin(self, estimate: Callable[[], float]) -> None:
        self._aim(estimate() - _ESTIMATE_EXCESS)

    def accepts(self, frames: int, size: int, psnr: float) -> bool:
        tried = self.crf
        self._aim(psnr)
        return psnr >= _MIN_STEADY_PSNR or tried == _BEST_CRF

    def _aim(self, psnr: float) -> None:
        crf = self.crf + (psnr - _STEADY_PSNR) / _DECIBELS_PER_CRF
        self.crf = max(round(4 * min(crf, _WORST_STEADY_CRF)) / 4, _BEST_CRF)


class RateControl(QualityControl):
    """Keeps the PSNR above a floor and, as far as that allows, the bytes near the source's."""

    def __init__(self, source_bytes: int, num_frames: int) -> None:
        self.crf = _USUAL_CRF
        self._budget, self._num_frames = max(_GROWTH * source_bytes, _MIN_BUDGET), num_frames
        self._frames = self._bytes = 0  # of the accepted groups
        self._usual_bytes = 0.0  # what those would have cost at the usual CRF
        self._is_first_try = True

    def accepts(self, frames: int, size: int, psnr: float) -> bool:
        tried, is_first_try, self._is_first_try = self.crf, self._is_first_try, False
        usual_bytes = self._usual_bytes + size * 2 ** ((tried - _USUAL_CRF) / _CRF_PER_DOUBLING)
        cost = usual_bytes / (self._frames + frames)
        again = self._choose(cost, psnr)
        if psnr < _MIN_PSNR and tried > _BEST_CRF:
            self.crf = min(again, max(tried - 1, _BEST_CRF))
            return False
        # A short video has too few other groups to make up for a poor first guess.
        if is_first_try and 4 * frames > self._num_frames and abs(again - tried) > 1:
            self.crf = again
            return False
        self._frames += frames
        self._bytes += size
        self._usual_bytes = usual_bytes
        self.crf = self._choose(cost, psnr)
        return True

    def _choose(self, cost: float, psnr: float) -> float:
        """For the frames to come, if each costs that at the usual CRF and has `psnr` at `crf`."""
        left = (self._budget - self._bytes) / max(self._num_frames - self._frames, 1)
        allowed = max(left, _MIN_SHARE * self._budget / self._num_frames)
        affordable = _USUAL_CRF + _CRF_PER_DOUBLING * math.log2(cost / allowed)
        good, low = (self.crf + (psnr - aim) / _DECIBELS_PER_CRF for aim in (_GOOD_PSNR, _LOW_PSNR))
        crf = min(max(min(_USUAL_CRF, good), affordable), low, _WORST_CRF)
        return max(round(4 * crf) / 4, _BEST_CRF)  # coarse, so that processors' rounding agrees
