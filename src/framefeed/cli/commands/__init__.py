"""One module for each command, found by its presence here.

A module `name` holds a Typer function `name`, a thin layer over `framefeed.name`, and `EXAMPLES`,
the command lines that its help shows. It raises errors rather than printing them.
"""
