"""The functions behind the commands. Each returns a report and prints nothing."""

from framefeed.tools.bench import BenchReport, bench
from framefeed.tools.check import check
from framefeed.tools.check_report import CheckReport
from framefeed.tools.convert import convert
from framefeed.tools.demo import DemoReport, demo
from framefeed.tools.index import IndexReport, index
from framefeed.tools.pack import PackReport, pack
from framefeed.tools.probe import ProbeReport, probe
from framefeed.tools.selftest import SelfTestReport, check_backends
from framefeed.tools.sheet import SheetReport, sheet
