"""Keeps a file's name or a label from acting on the terminal that shows it."""

from __future__ import annotations

import re

# Control codes, the separators of lines and paragraphs, and the marks that reverse what follows.
_ACTIVE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    r"""The text on one line, with such characters written as Python writes them: `\n`, `\x1b`."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)
