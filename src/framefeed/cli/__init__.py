"""The `framefeed` command line."""

from framefeed.cli.app import main
