"""Remakes tests/data/corpus: small, awkward but ordinary videos whose right answers are known.

    python -m tests.support.make_corpus tests/data/corpus

Needs ffmpeg 5.1 or newer on PATH, with x264, x265, libvpx, libaom and libopus. The tests do not.
"""
