"""Worker processes, reading ahead, and the memory that batches arrive in."""
