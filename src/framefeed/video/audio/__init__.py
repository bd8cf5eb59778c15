"""Sound, placed to the sample on the video's clock."""
