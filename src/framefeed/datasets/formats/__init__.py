"""The formats that `open_dataset` reads."""
