"""The `datumaro_binary` format: `.datum` files."""
