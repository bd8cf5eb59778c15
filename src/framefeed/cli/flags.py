"""Rewrites the arguments that the library's messages name as the running command's flags.

A message may also hold file names and text of the user's, in which `root=` is no argument. So an
argument is recognised only in the two phrases that the library uses, and only at the end of the
message: a way out, "pass decrypt=True to allow it.", or a refusal, "workers=-1 must be 0 or more."
The exception is `columns=`, with a dict of roles or bare, which is recognised wherever it stands.
"""

from __future__ import annotations

import ast
import re
import shlex

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PLAIN_ENDING = rf"(?:={_QUOTED}|[\w ,;=-])*\.\Z"  # no path, ending of a file or further sentence
_WAY_OUT = rf"(?:\b(?:[Pp]ass|with|or) (?=\w+{_PLAIN_ENDING}))"
_REFUSAL = rf"(?:(?:^|: )(?=\w+=(?:{_QUOTED}|[\w.+-]+) (?:must be|is not) [^:/]*\.\Z))"
# Quoted text is matched too, so that the search passes over it.
_ARGUMENT = re.compile(
    rf"(?<!\w){_QUOTED}|({_WAY_OUT}|{_REFUSAL})(\w+)=(?:True\b|(?<=\baudio=)False\b|(?=[ ,;.])|())"
)
_ROLE = re.compile(rf"""['"](\w+)['"]: ({_QUOTED}|[\w.<>]+|\[(?:{_QUOTED}(?:, )?)+\])""")
_ROLES = rf"(\{{(?:{_ROLE.pattern}(?:, )?)*\}})"
_COLUMNS = re.compile(rf"(?<!\w){_QUOTED}|(?<![^ (])(columns=)(?:{_ROLES}|(?=[ ,;]|\.(?: |\Z)))")

FLAGS: dict[str, str] = {}
"""The running command's flags, by the name of the argument that each stands for."""


def with_flags(message: str) -> str:
    """A message with `--decrypt` for `decrypt=True`, `--root` for `root=`, and so on."""

    def rewrite(match: re.Match[str]) -> str:
        before, name, value_follows = match.groups()
        if name not in FLAGS:
            return match[0]
        if match[0].endswith("=False"):
            return f"{before}--no-{FLAGS[name][2:]}"
        return f"{before}{FLAGS[name]}{'' if value_follows is None else '='}"

    if "column" in FLAGS:
        message = _COLUMNS.sub(_column_flags, message)
    return _ARGUMENT.sub(rewrite, message)


def _column_flags(match: re.Match[str]) -> str:
    if not match[1]:
        return match[0]
    flags: list[str] = []
    for role, value in _ROLE.findall(match[2] or ""):
        names = [shlex.quote(ast.literal_eval(each)) for each in re.findall(_QUOTED, value)]
        flags += (f"--column {role}={name}" for name in names or [value.replace("None", "none")])
    return " ".join(flags) or ("--column none" if match[2] else "--column ROLE=NAME")
