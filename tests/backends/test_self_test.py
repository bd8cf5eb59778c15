"""`check_backends` and its command. Each check passes on sound doubles and fails on faulty ones."""

import getpass
import json
import platform
import sys
import textwrap

import pytest

import framefeed as ff
from framefeed.backends import backend_for
from framefeed.backends.ascend import streams
from framefeed.backends.ascend.backend import AscendBackend
from framefeed.cli import main
from framefeed.errors import DamagedFrameError
from framefeed.tools.selftest import charts, supervising, trials
from framefeed.tools.selftest.findings import anonymous
from framefeed.tools.selftest.trials import check_names, run_check
from framefeed.video.decoding.device_reader import DeviceReader
from tests.backends import fake_acl
from tests.support import decode_all

ON_DEVICE = [name for name in check_names("Ascend") if name.endswith("on device")]
NOT_ON_ASCEND = ["AV1", "VP8", "VP9", "MPEG-1", "MPEG-2", "MPEG-4", "Motion JPEG"]
ON_ASCEND = [name for name in check_names("Ascend") if name not in NOT_ON_ASCEND]

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(trials, "_TIMED_SECONDS", 0.001)
    monkeypatch.setattr(trials, "_TIMED_CHART", charts.Chart())


def outcomes(backend, names):
    return {name: run_check(backend, name).outcome for name in names}


def test_a_chart_is_what_it_says_to_plain_pyav():
    for chart in [charts.Chart(frames=14), charts.Chart(frames=2, matrix=9, full_range=True)]:
        frames = decode_all(charts.encoded(chart)).frames

        assert list(map(charts.number_in, frames)) == list(range(chart.frames))
        assert max(map(charts.colour_error_in, frames)) <= 3
    assert charts.number_in(0 * frames[0]) is None


def test_every_back_end_passes_or_says_what_it_lacks(request, backend, device):
    found = [run_check(backend, name) for name in check_names(backend)]

    lacking = NOT_ON_ASCEND if backend == "Ascend" else []
    if request.node.get_closest_marker("hardware"):
        lacking = [each.name for each in found if each.outcome == "unsupported"]
    assert [(each.name, each.outcome) for each in found if each.outcome != "passed"] == [
        (name, "unsupported") for name in lacking
    ], found


@pytest.mark.parametrize("name", ON_ASCEND)
def test_each_check_fails_on_wrong_pictures(acl, devices, monkeypatch, name):
    convert = fake_acl._planar_rgb
    monkeypatch.setattr(fake_acl, "_planar_rgb", lambda *given: convert(*given)[:, :, ::-1])

    check = run_check("Ascend", name)

    assert check.outcome == "failed"
    assert "came instead of frame" in check.detail or "pixels differ" in check.detail


@pytest.mark.parametrize("name", NOT_ON_ASCEND)
def test_each_codec_s_check_fails_on_wrong_frames(monkeypatch, name):
    read = ff.VideoDecoder.get_frames_at
    monkeypatch.setattr(ff.VideoDecoder, "get_frames_at", lambda *given: read(*given)[::-1])

    assert run_check("CPU", name).detail == "frame 35 came instead of frame 0"


def test_a_device_that_ignores_the_matrix_fails_only_on_colours(acl, monkeypatch):
    convert = fake_acl._planar_rgb
    monkeypatch.setattr(fake_acl, "_planar_rgb", lambda frame, _: convert(frame, 1))

    assert outcomes("Ascend", ["frames", "colours"]) == {"frames": "passed", "colours": "failed"}


def test_one_wrong_column_at_an_odd_width_is_found(acl, monkeypatch):
    convert = fake_acl._planar_rgb

    def short_rows(frame, matrix):
        planes = convert(frame, matrix)
        planes[:, :, -1] *= frame.width % 16 == 0
        return planes

    monkeypatch.setattr(fake_acl, "_planar_rgb", short_rows)

    assert outcomes("Ascend", ["colours", "sizes"]) == {"colours": "passed", "sizes": "failed"}


def test_a_device_that_fails_hidden_frames_fails_on_seeks(acl):
    acl.hidden_flags = dict.fromkeys(range(1000), 1)

    assert outcomes("Ascend", ["frames", "seeks"]) == {"frames": "passed", "seeks": "failed"}


def test_a_fallback_to_the_cpu_is_never_a_pass(acl, devices, monkeypatch):
    monkeypatch.setattr(streams, "PAYLOAD_TYPES", {})

    found = outcomes("Ascend", ON_ASCEND)

    assert found == dict.fromkeys(ON_ASCEND, "failed") | {"10-bit H.265": "unsupported"}


def test_lost_frames_fail_even_an_optional_codec(acl, monkeypatch):
    def lose(*_):
        raise DamagedFrameError("lost")

    monkeypatch.setattr(AscendBackend, "cpu_judges_losses", True)
    monkeypatch.setattr(DeviceReader, "_read_releasing", lose)

    check = run_check("Ascend", "10-bit H.265")

    assert check.outcome == "failed" and "loses frames" in check.detail


def test_frames_that_go_through_the_host_fail_the_checks_on_the_device(acl, devices, monkeypatch):
    monkeypatch.setattr(type(backend_for("Ascend")), "write_on_device", lambda *_: False)

    for name in ON_DEVICE:
        assert run_check("Ascend", name).detail.endswith("went through host memory"), name


def test_without_pytorch_the_checks_on_the_device_are_skipped(acl, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    assert outcomes("Ascend", ON_DEVICE) == dict.fromkeys(ON_DEVICE, "skipped")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Installs pyACL's double for new processes, with some more lines, and keeps to two checks."""

    def install(lines=""):
        start = "import os, sys, time\nfrom tests.backends.fake_acl import FakeAcl\n"
        start += "acl = sys.modules['acl'] = FakeAcl()\n"
        (tmp_path / "acl.py").write_text(start + textwrap.dedent(lines))

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    names = {"CPU": ["colours"]}
    monkeypatch.setattr(supervising, "check_names", lambda name: names.get(name, TWO)[:])
    return install


TWO = ["channel", "colours"]
# Of those two checks, only the first opens a channel for H.265.
AT_HEVC = """
    create = acl.himpi.vdec_create_chn
    def create_or_fail(number, attributes):
        print("{{not JSON")
        if attributes["type"] == 265:
            {}
        return create(number, attributes)
    acl.himpi.vdec_create_chn = create_or_fail
"""


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as ending:
        main(["probe", "--backends", "--test", *arguments])
    return ending.value.code, *capsys.readouterr()


def test_the_command_prints_versions_devices_and_checks(driver, capsys):
    driver()

    status, printed, errors = command(capsys)

    rows = [line.split() for line in printed.splitlines()]
    assert (status, errors) == (0, "")
    assert ["Python", platform.python_version()] in rows
    assert ["Ascend", "Ascend910B3,", "ACL", "1.11.0"] in rows
    assert [row[:2] for row in rows].count(["colours", "passed:"]) == 2
    assert ["CUDA", "not", "usable:"] in [row[:3] for row in rows]
    assert "passed on CPU, Ascend" in printed.splitlines()[-1]


def test_a_crash_fails_one_check_and_the_command(driver, capsys):
    driver(AT_HEVC.format("os.kill(os.getpid(), 9)"))

    status, printed, errors = command(capsys, "--backend", "ascend", "--json")

    report = json.loads(printed)
    cpu, ascend = report["backends"]
    assert (status, report["ok"], cpu["ok"], ascend["ok"]) == (1, False, True, False)
    assert [each["outcome"] for each in ascend["checks"]] == ["failed", "passed"]
    assert "killed by signal 9" in ascend["checks"][0]["detail"]
    assert errors.startswith("error: Ascend failed")


def test_a_hang_fails_its_check_and_those_for_which_it_leaves_no_time(
    driver, monkeypatch, tmp_path
):
    driver(AT_HEVC.format(f"open({str(tmp_path / 'hung')!r}, 'w'); time.sleep(600)"))
    poll, clock = supervising.Connection.poll, supervising.time.monotonic

    def until_it_hangs(reader, limit):
        assert limit <= 40
        while not poll(reader, 0.02):
            if (tmp_path / "hung").exists():  # as if all the time had then passed
                monkeypatch.setattr(supervising.time, "monotonic", lambda: clock() + 120)
                return False
        return True

    monkeypatch.setattr(supervising.Connection, "poll", until_it_hangs)

    first, second = ff.check_backends("Ascend").backends[1].checks

    assert (first.outcome, second.outcome) == ("failed", "failed")
    assert "no answer" in first.detail and "no time" in second.detail


@pytest.mark.parametrize(
    ("lines", "only", "ok", "problem"),
    [
        ("os._exit(3)", None, False, "exited with status 3"),
        ("raise SystemError('bad build')", None, False, "SystemError: bad build"),
        ("raise ImportError(__file__ + ': no such library')", None, True, "(<path>: no such"),
        ("acl.devices = 0", "Ascend", False, "cannot be opened"),
    ],
)
def test_a_driver_that_does_not_open(driver, monkeypatch, lines, only, ok, problem):
    driver(lines)
    monkeypatch.setattr(supervising, "BACKENDS", {"Ascend": backend_for("Ascend")})

    report = ff.check_backends(only)

    (ascend,) = report.backends
    assert (report.ok, ascend.usable) == (ok, False) and problem in ascend.problem


def test_messages_lose_their_paths_and_names(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr(platform, "node", lambda: "lab-7")
    said = f"{getpass.getuser()}@lab-7:\n'/home/Ada King/x.so' (~/lib) and/or 3 clips/s, adapter"

    assert anonymous(said) == "<name>@<name>: '<path>' (<path>) and/or 3 clips/s, adapter"


@pytest.mark.parametrize("arguments", [["a.mp4", "--test"], ["--backends", "--backend", "CUDA"]])
def test_its_options_need_each_other(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["probe", *arguments])

    assert "needs --" in capsys.readouterr().err
