"""Dicts of tensors for PyTorch, and for Lightning, Trainer and Accelerate on top of it."""

from framefeed.integrations.torch.clip_dataset import ClipDataset
from framefeed.integrations.torch.data_loader import DataLoader

__all__ = ["ClipDataset", "DataLoader"]
