"""Datasets to shards: copying, transcoding and resuming."""
