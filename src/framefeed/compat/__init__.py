"""Other libraries' interfaces over framefeed: `from framefeed.compat import decord`."""
