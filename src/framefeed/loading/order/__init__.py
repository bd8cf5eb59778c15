"""Which samples make each step, on each rank, and how to resume."""
