"""From one sample to its clips."""
