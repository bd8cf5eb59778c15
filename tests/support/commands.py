"""Runs the command line as a user does."""

import subprocess
import sys

FRAMEFEED = [sys.executable, "-m", "framefeed"]


def run_command(*arguments, **options) -> subprocess.CompletedProcess[str]:
    """`framefeed ARGUMENTS` in a process of its own; `options` go to `subprocess.run`."""
    command = [*FRAMEFEED, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def error_message(done: subprocess.CompletedProcess[str]) -> str:
    """The message of a command, which must have failed with that one line and no output."""
    assert (done.returncode, done.stdout) == (1, ""), done
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr
