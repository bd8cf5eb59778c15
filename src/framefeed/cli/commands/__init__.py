"""One module for each command, found by its presence here.

A module `name` holds a Typer function `name`, a thin layer over `framefeed.name`, and `EXAMPLES`,
the command lines that its help shows. Its parameters have the names of that
function's, to which `parameters.run_tool` passes them. It raises errors rather than printing them.
"""
