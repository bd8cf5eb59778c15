"""A seed means what it meant in the first release, or saved states would resume differently."""

import json

import framefeed as ff

# For each batch of two epochs, from that release: the samples, the first frame of each clip, and
# the next number that each sample's generator gave after the transforms had drawn theirs.
BATCHES = [
    ([3, 5, 1, 1], [3, 19, 11, 11], [847, 818, 101, 101]),
    ([4, 2, 0], [21, 13, 4], [33, 900, 924]),
    ([5, 2, 1, 0], [5, 24, 9, 5], [720, 291, 923, 311]),
    ([4, 4, 3], [6, 6, 5], [21, 21, 584]),
]
STATE = (
    '{"version": 1, "dataset_length": 7, "seed": 11, "shuffle": true, "epoch": 2, "position": 0}'
)


def test_the_order_substitutes_draws_and_state_are_the_released_ones(samples):
    loader = ff.Loader(
        [*samples, ff.Sample(b"not a video")],
        ff.RandomClip(2, 3),
        transform=[
            ff.RandomResizedCrop(8),
            ff.RandomHorizontalFlip(),
            lambda clip, rng: rng.integers(1000, size=1),
        ],
        batch_size=4,
        seed=11,
        on_error="replace",
        workers=0,
    )

    columns = [
        (batch.sample_indices, batch.frame_indices[:, 0], batch.frames[:, 0])
        for _ in range(2)
        for batch in loader
    ]

    assert [tuple(column.tolist() for column in batch) for batch in columns] == BATCHES
    assert json.dumps(loader.state_dict()) == STATE
