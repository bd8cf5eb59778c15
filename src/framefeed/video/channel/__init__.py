"""Decoding packets that have no index."""
