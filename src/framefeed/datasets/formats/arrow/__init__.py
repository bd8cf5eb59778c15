"""Parquet files and tables in memory, as rows."""
