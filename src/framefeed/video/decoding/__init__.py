"""From wanted frames to pictures, on the CPU or a device."""
