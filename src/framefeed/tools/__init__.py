"""The functions behind the commands. Each returns a report and prints nothing."""

from framefeed.tools.benchmarking import BenchReport, bench
from framefeed.tools.check_report import CheckReport
from framefeed.tools.checking import check
from framefeed.tools.contact_sheet import SheetReport, sheet
from framefeed.tools.conversion import convert
from framefeed.tools.demonstration import DemoReport, demo
from framefeed.tools.indexing import IndexReport, index
from framefeed.tools.packing import PackReport, pack
from framefeed.tools.probing import ProbeReport, probe

__all__ = [
    "BenchReport",
    "CheckReport",
    "DemoReport",
    "IndexReport",
    "PackReport",
    "ProbeReport",
    "SheetReport",
    "bench",
    "check",
    "convert",
    "demo",
    "index",
    "pack",
    "probe",
    "sheet",
]
