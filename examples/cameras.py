"""Reads several cameras by timestamp, as for a robot policy. Their frame rates may differ.

python examples/cameras.py framefeed-demo/videos/{circle/circle,square/square}_0.mp4
"""

import sys

import numpy as np

import framefeed as ff

if len(sys.argv) != 3:
    sys.exit(__doc__)

cameras = {"front": sys.argv[1], "wrist": sys.argv[2]}
times = np.arange(0, 2, 0.2)  # when the robot's state was logged
TOLERANCE = 0.02  # a camera with no frame this near a time is an error, never a guess

nearest = {}
for name, path in cameras.items():
    with ff.VideoDecoder(path) as video:
        nearest[name] = video.indices_at(times, tolerance=TOLERANCE)

steps = [
    ff.Sample(
        cameras, anchor={name: nearest[name][step] for name in cameras}, fields={"time": time}
    )
    for step, time in enumerate(times)
]
history = ff.Window([-0.4, -0.2, 0], tolerance=TOLERANCE)
with ff.Loader(steps, history, transform=[ff.Resize((96, 96))], batch_size=5) as loader:
    for batch in loader:  # batch.frames["wrist"] is uint8 (5, 3, 96, 96, 3)
        for row, fields in enumerate(batch.fields):
            for name in cameras:
                # Times before the recording began give its first frame, marked as padding.
                frames, padding = batch.frame_indices[name][row], batch.is_padding[name][row]
                print(f"{fields['time']:.1f} s, {name}: {frames.tolist()}, {padding.sum()} padded")
