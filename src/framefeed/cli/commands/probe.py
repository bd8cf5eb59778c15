"""`framefeed probe`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import typer

from framefeed import tools
from framefeed._support.progress_bar import progress_bar
from framefeed.cli import parameters
from framefeed.cli.output import counted, format_bytes, print_report
from framefeed.errors import BackendError
from framefeed.tools.probe import BackendReport, TrackReport, probe_backends

EXAMPLES = [
    "framefeed probe clip.mp4",
    "framefeed probe film.mkv --stream-index 1 --json",
    "framefeed probe --backends",
    "framefeed probe --backends --test",
]

_OPENING = {
    "header": "reads only the header",
    "packets": "reads every packet, and decodes almost none",
    "decode": "decodes the whole video, to learn the order of its frames",
}


def probe(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="A video.")] = None,
    stream_index: Annotated[
        int | None,
        typer.Option(help="Which stream, counted among all. By default the one a player shows."),
    ] = None,
    backends: Annotated[
        bool, typer.Option("--backends", help="Instead, list the back ends that can be used here.")
    ] = False,
    test: Annotated[
        bool,
        typer.Option(
            "--test",
            help="With --backends: check each against the CPU, and time it. The status "
            "is 1 if a check fails.",
        ),
    ] = False,
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="With --test: only this one, such as CUDA:1."),
    ] = None,
    as_json: parameters.Json = False,
) -> None:
    """Say what a video is and what reading it will cost."""
    if backends == (file is not None):
        raise typer.BadParameter("give either a video or --backends.", param_hint="FILE")
    if test and not backends:
        raise typer.BadParameter("it needs --backends, and no video.", param_hint="--test")
    if backend is not None and not test:
        raise typer.BadParameter("it needs --test.", param_hint="--backend")
    if test:
        _test_backends(backend, as_json)
    elif file is None:
        found = probe_backends()
        print_report(found, [(each.name, _status(each)) for each in found], as_json=as_json)
    else:
        report = tools.probe(file, stream_index=stream_index)
        print_report(report, _rows(report), as_json=as_json)


def _test_backends(backend: str | None, as_json: bool) -> None:
    with progress_bar() as progress:
        report = tools.check_backends(backend, progress=progress)
    print_report(report, _test_rows(report), as_json=as_json)
    if not report.ok:
        failed = " and ".join(each.name for each in report.backends if not each.ok)
        raise BackendError(
            f"{failed} failed the test, so do not rely on it here. Please send the report to "
            "framefeed's maintainers."
        )


def _test_rows(report: tools.SelfTestReport) -> Iterator[tuple[str, str]]:
    yield from report.versions.items()
    verdicts: dict[str, list[str]] = {"FAILED on": [], "passed on": [], "not tested on": []}
    for each in report.backends:
        yield each.name, (each.device or "usable") if each.usable else f"not usable: {each.problem}"
        for check in each.checks:
            outcome = "FAILED" if check.outcome == "failed" else check.outcome
            yield f"  {check.name}", f"{outcome}: {check.detail}"
        verdict = "FAILED on" if not each.ok else "passed on" if each.usable else "not tested on"
        verdicts[verdict].append(each.name)
    said = (f"{verdict} {', '.join(names)}" for verdict, names in verdicts.items() if names)
    yield "result", f"{'; '.join(said)} ({report.seconds:.0f} s)"


def _status(backend: BackendReport) -> str:
    if not backend.usable:
        return f"not usable: {backend.problem}"
    return "usable" if backend.tested_on_hardware else "usable, but never tested on real hardware"


def _rows(report: tools.ProbeReport) -> Iterator[tuple[str, str]]:
    about = report.metadata
    turned = f", stored turned by {about.rotation} degrees" if about.rotation else ""
    variable = " on average (variable)" if report.variable_rate else ""
    yield "file", f"{report.name} ({format_bytes(report.size_bytes)})"
    yield "container", f"{about.container}, {'with' if about.has_audio else 'no'} audio"
    yield "video", f"stream {about.stream_index}, {about.codec}, {about.pixel_format}"
    yield "picture", f"{about.width}x{about.height}{turned}"
    tags = {"transfer": about.color_transfer, "primaries": about.color_primaries}
    stated = "".join(f", {value} {name}" for name, value in tags.items() if value)
    yield "colour", f"{'HDR' if about.is_hdr else 'SDR'}, {about.bit_depth} bits{stated}"
    yield "frames", f"{about.num_frames:,} in {about.duration_seconds:.2f} s"
    yield "rate", f"{about.average_fps:.4g} fps{variable}, {report.bit_rate / 1000:,.0f} kbit/s"
    usual = f"every {report.mean_keyframe_spacing:.1f} frames on average"
    widest = f"{report.max_keyframe_spacing:,} at most"
    yield "keyframes", f"{report.num_keyframes:,}, {usual} and {widest}"
    for number, track in enumerate(report.audio):
        yield f"audio track {number}", _sound(track, is_alone=about.audio_tracks == 1)
    yield "opening", _OPENING[report.indexed_from]
    yield "skippable", f"{report.skippable_share:.0%} of packets, unless their frame is wanted"
    usual = f"decodes about {report.packets_per_random_frame:.1f} packets"
    yield "random frame", f"{usual}, {report.max_packets_per_frame:,} at worst"
    for note in report.notes:
        yield "note", note


def _sound(track: TrackReport, *, is_alone: bool) -> str:
    coding = f"{track.codec}, {track.sample_rate:,} Hz, {counted(track.channels, 'channel')}"
    facts = [coding if track.codec else "a codec that cannot be decoded", track.language]
    if track.is_default and not is_alone:
        facts.append("the default")
    return ", ".join(filter(None, facts))
