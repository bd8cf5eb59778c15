"""The index of a video stream, and how it is built."""
