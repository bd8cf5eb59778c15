"""Mixes: several datasets as one, shared out by weight."""
