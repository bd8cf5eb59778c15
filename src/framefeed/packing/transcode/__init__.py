"""Encodes a video again, so that its clips are cheap to decode."""
