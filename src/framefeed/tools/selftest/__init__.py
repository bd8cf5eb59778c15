"""`check_backends`: the test of the back ends that anyone can run on their own device."""

from framefeed.tools.selftest.findings import BackendCheck, CheckedBackend, SelfTestReport
from framefeed.tools.selftest.supervising import check_backends
