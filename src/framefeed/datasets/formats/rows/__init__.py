"""The one path from the rows of any list or table to samples."""
