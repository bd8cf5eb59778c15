"""Checks against real Datumaro; `make interop` runs them."""
