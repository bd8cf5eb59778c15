"""What a pack stores beyond WebDataset's conventions. Its tars are opened as any shards are."""
