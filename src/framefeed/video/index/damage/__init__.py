"""Finds the damage that a demuxer passes over in silence."""
