"""Formats to samples and back."""

from framefeed.datasets.dataset import Dataset, Mix
from framefeed.datasets.mixing.joining import mix
from framefeed.datasets.opening import open_dataset
from framefeed.datasets.sample import Sample
