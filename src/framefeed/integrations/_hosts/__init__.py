"""What the integrations with transformers and qwen-vl-utils share."""
