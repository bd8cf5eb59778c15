"""Formats to samples and back."""

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.opening import open_dataset
from framefeed.datasets.sample import Sample
