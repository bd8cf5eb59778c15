"""Loads clips around the annotated frames of a Datumaro dataset, with boxes that follow the crop.

    python examples/datumaro_boxes.py DATASET

It saves a picture of the first batch as boxes.png.
"""

import sys

import framefeed as ff

if len(sys.argv) != 2:
    sys.exit(__doc__)

dataset = ff.open_dataset(sys.argv[1])
with ff.Loader(
    dataset,
    ff.RandomClip(4, stride=2),
    transform=[ff.RandomResizedCrop(224, scale=(0.6, 1.0)), ff.RandomHorizontalFlip()],
    batch_size=4,
) as loader:
    for step, batch in enumerate(loader):
        if step == 0:
            ff.sheet(batch, "boxes.png", columns=4)
        for key, indices, clip in zip(
            batch.keys, batch.frame_indices, batch.annotations, strict=True
        ):
            for index, annotations in zip(indices, clip, strict=True):
                for box in annotations:
                    if isinstance(box, ff.Bbox):
                        name = None if box.label is None else dataset.classes[box.label]
                        corners = [round(number) for number in box.points]  # in the 224x224 frame
                        print(f"{key}, frame {index}: {name}, track {box.track_id}, {corners}")
