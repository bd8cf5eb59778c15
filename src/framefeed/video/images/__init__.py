"""Still images as the frames of one video."""
