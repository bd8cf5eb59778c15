"""What a pack stores beyond WebDataset's conventions."""
