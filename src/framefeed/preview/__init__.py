"""Contact sheets and notebook pictures, above what they draw.

The modules here load Pillow, so each is imported only when something is to be drawn.
"""

from __future__ import annotations

from framefeed._support.notebook import notebook_png
from framefeed.loading import Batch
from framefeed.video import VideoDecoder


@notebook_png.register
def _of_video(video: VideoDecoder) -> bytes:
    from framefeed.preview.strips import video_png

    return video_png(video)


@notebook_png.register
def _of_batch(batch: Batch) -> bytes | None:
    from framefeed.preview.strips import batch_png

    return batch_png(batch)
