"""Datasets that exist only as metadata, and loaders that plan without reading."""

import hashlib
import json

import numpy as np

import framefeed as ff
from framefeed.datasets.dataset import samples_of
from framefeed.loading.order.bucket_table import bucket_table
from framefeed.loading.order.ordering import Checkpoints, order_for
from framefeed.loading.order.steps import OrderOptions, Place

SIZES = [(48, 64), (64, 64), (64, 48)]


class Imagined(ff.Dataset):
    """Sample n has the key `name/n`, one of SIZES, and from 1 to 12 frames."""

    def __init__(self, name, count):
        self.name, self.classes = name, []
        noise = np.frombuffer(hashlib.shake_128(name.encode()).digest(2 * count), np.uint8)
        self.sizes = np.array(SIZES)[noise[:count] % len(SIZES)]
        self.frames = noise[count:] % 12 + 1

    def __len__(self):
        return len(self.frames)

    def _sample(self, position):
        return ff.Sample("nowhere.mp4", key=f"{self.name}/{position}")

    def metadata(self, **options):
        heights, widths = self.sizes.T
        readable = np.ones(len(self), bool)
        return {"height": heights, "width": widths, "num_frames": self.frames, "readable": readable}


class Plan:
    """The steps of all the ranks of a job."""

    def __init__(self, dataset, buckets=None, *, world_size=1, state=None, **options):
        table = bucket_table(dataset, buckets, None, "raise")
        options = OrderOptions(**{"seed": 0, "shuffle": True, "batch_size": 1, **options})
        self.samples, self.checkpoints = samples_of(dataset), Checkpoints(dataset)
        self.orders, self.place = [], Place(0, 0)
        for rank in range(world_size):
            own = options._replace(rank=rank, world_size=world_size, buckets=table)
            order = order_for(dataset, own)
            if state is not None:
                order, self.place = self.checkpoints.load(state, order)
            self.orders.append(order)

    def steps_left(self):
        (count,) = {len(order.step_positions(self.place)) for order in self.orders}
        return count

    def step(self):
        steps = [order.step(self.place) for order in self.orders]
        (self.place,) = {step.after for step in steps}
        return steps

    def draws(self, steps=None):
        """Those of some steps, or of the rest of the epoch, less the repeats."""
        count = self.steps_left() if steps is None else steps
        found = [
            draw
            for _ in range(count)
            for step in self.step()
            for draw, is_repeat in zip(step.draws, step.is_repeat, strict=True)
            if not is_repeat
        ]
        if steps is None:
            assert not self.steps_left()
            self.place = Place(self.place.epoch + 1, 0)
        return found

    def epoch_keys(self):
        return [self.samples[draw.sample_index].key for draw in self.draws()]

    def state(self):
        return json.loads(json.dumps(self.checkpoints.save(self.orders[0], self.place)))
