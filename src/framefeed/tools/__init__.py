"""The functions behind the commands. Each returns a report and prints nothing."""

from framefeed.tools.demonstration import DemoReport, demo
from framefeed.tools.probing import ProbeReport, probe

__all__ = ["DemoReport", "ProbeReport", "demo", "probe"]
