"""Each file of the corpus: how it is built and what a correct reader gets from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tests.support.barcodes import SIZE, Size
from tests.support.make_corpus.steps import (
    CLICKS_MS,
    FRAME_MS,
    FRAMES,
    Step,
    chain,
    encode,
    join,
    remux,
    rotate,
    tags_first,
    truncate,
    write,
    x264,
    x265,
    zero_out,
)


@dataclass(frozen=True)
class Case:
    """One file: how to build it and what a correct reader gets from it."""

    file: str
    special: str
    build: Step
    barcodes: Sequence[int] = range(FRAMES)
    size: Size = SIZE
    other_sizes: Sequence[Size] = ()
    times_ms: Sequence[float] | None = None  # default: evenly spaced by FRAME_MS
    timed: bool = True  # False where the file does not store presentation times
    clicks_ms: Sequence[int] = ()
    rotation: int = 0
    video_stream: int = 0
    check_colour: bool = True
    intact: Sequence[int] | None = None  # set for damaged files only
    error: str | None = None

    def entry(self) -> dict[str, Any]:
        """This case's record in manifest.json."""
        head = {"file": self.file, "special": self.special}
        if self.error:
            return {**head, "expect": "error", "error": self.error}
        count = len(self.barcodes)
        times = self.times_ms or range(0, count * FRAME_MS, FRAME_MS)
        return {
            **head,
            "expect": "frames" if self.intact is None else "damaged",
            "frame_count": count,
            "barcodes": list(self.barcodes),
            "intact": list(range(count) if self.intact is None else self.intact),
            "height": self.size[0],
            "width": self.size[1],
            "other_sizes": [list(size) for size in self.other_sizes],
            "rotation": self.rotation,
            "video_stream": self.video_stream,
            "times": [round(ms / 1000, 6) for ms in times] if self.timed else None,
            "clicks": [ms / 1000 for ms in self.clicks_ms],
            "check_colour": self.check_colour,
        }


def tagged(codec: str, matrix: str, levels: str, pixels: str = "yuv420p", **more: Any) -> Step:
    """Encode with a given colour matrix and range ("tv" or "pc"), and say so in the file."""
    scaler = {"smpte170m": "bt601", "bt2020nc": "bt2020"}.get(matrix, matrix)
    convert = f"scale=out_color_matrix={scaler}:out_range={levels},format={pixels}"
    return encode(
        f"{codec} -colorspace {matrix} -color_range {levels}",
        filters=f"{convert},setparams=colorspace={matrix}:range={levels}",
        **more,
    )


FASTSTART = "-movflags +faststart"
WHOLE = (0, FRAMES * FRAME_MS)
VP8 = "-c:v libvpx -b:v 400k -cpu-used 4"
VP9 = "-c:v libvpx-vp9 -b:v 0 -crf 24 -cpu-used 4"
AV1 = "-c:v libaom-av1 -b:v 0 -crf 24 -cpu-used 8"
_ALT_REF = "-auto-alt-ref 1 -lag-in-frames 16 -g 30"
_H264 = f"{x264()} {FASTSTART}"
_VFR_MS = [*range(0, 400, 20), *range(400, 2400, 100), *range(3500, 4160, 33)]
_REPEATED_MS = [(index - (index % 10 == 5)) * FRAME_MS for index in range(FRAMES)]
_REPEAT = r"-bsf:v 'setts=ts=if(eq(mod(N\,10)\,5)\,PREV_OUTPTS\,TS)'"
_PAGE = b"<!DOCTYPE html>\n<html><body><h1>This video is unavailable</h1></body></html>\n"

CASES: list[Case] = [
    # Frame structure
    Case(
        "h264_b_pyramid.mp4",
        "H.264 with B-frames used as references, and AAC audio: the everyday file",
        encode(f"{x264('b-pyramid=normal')} -c:a aac {FASTSTART}", audio_ms=WHOLE),
        clicks_ms=CLICKS_MS,
    ),
    Case(
        "h264_open_gop.mp4",
        "B-frames shown before a keyframe depend on the previous group",
        encode(f"{x264('open-gop=1')} {FASTSTART}"),
    ),
    Case(
        "h264_intra_refresh.mp4",
        "later 'keyframes' only start a gradual refresh and do not decode alone",
        encode(f"{x264('intra-refresh=1', bframes=0)} {FASTSTART}"),
    ),
    Case(
        "h264_single_keyframe.mp4",
        "one keyframe in the whole file",
        encode(f"{x264(gop=1000)} {FASTSTART}"),
    ),
    Case(
        "h264_all_intra.mov",
        "QuickTime MOV, every frame a keyframe, PCM audio",
        encode(f"{x264(gop=1, bframes=0)} -c:a pcm_s16le", audio_ms=WHOLE),
        clicks_ms=CLICKS_MS,
    ),
    Case(
        "hevc_cra_rasl.mp4",
        "HEVC open GOP: CRA keyframes with RASL leading pictures",
        encode(f"{x265('open-gop=1')} {FASTSTART}"),
    ),
    Case(
        "hevc_10bit.mp4",
        "HEVC Main 10 with the BT.2020 matrix",
        tagged(f"{x265()} {FASTSTART}", "bt2020nc", "tv", "yuv420p10le"),
    ),
    Case(
        "hevc_temporal_layers.mp4",
        "HEVC with a second temporal sub-layer",
        encode(f"{x265('open-gop=0:temporal-layers=1')} {FASTSTART}"),
    ),
    Case(
        "vp8_alt_ref.webm",
        "VP8 whose hidden frames are packets of their own: more packets than frames",
        encode(f"{VP8} {_ALT_REF}", two_pass=True),
    ),
    Case(
        "vp9_alt_ref.webm",
        "VP9 with hidden frames packed into superframes",
        encode(f"{VP9} {_ALT_REF}", two_pass=True),
    ),
    Case("av1.mp4", "AV1 with hidden and re-shown frames", encode(f"{AV1} -g 20 {FASTSTART}")),
    # Containers
    Case(
        "mpeg4_b_frames.avi",
        "MPEG-4 part 2 with B-frames in AVI, which stores no presentation times",
        encode("-c:v mpeg4 -q:v 3 -bf 2 -g 15 -sc_threshold 1000000000"),
        timed=False,
    ),
    Case(
        "h264_b_frames.avi",
        "H.264 with B-frames in AVI, which stores no presentation times",
        encode(x264()),
        timed=False,
    ),
    Case(
        "mpeg2_late_start.ts",
        "MPEG-2 transport stream with open GOPs, starting ten minutes in",
        encode("-c:v mpeg2video -q:v 3 -bf 2 -g 15 -c:a mp2 -output_ts_offset 600", audio_ms=WHOLE),
        clicks_ms=CLICKS_MS,
    ),
    Case("wmv2.wmv", "Windows Media video in ASF", encode("-c:v wmv2 -q:v 3 -g 15")),
    Case(
        "mjpeg.avi",
        "Motion JPEG, full-range BT.601 4:2:2",
        encode("-c:v mjpeg -q:v 4", filters="format=yuvj422p"),
    ),
    Case(
        "h264.flv",
        "FLV with B-frames and audio, and no index",
        encode(f"{x264()} -c:a aac", audio_ms=WHOLE),
        clicks_ms=CLICKS_MS,
    ),
    Case(
        "animated.gif",
        "GIF whose frames store only what changed",
        encode("", filters="split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"),
    ),
    Case("raw_b_frames.h264", "bare H.264 stream with B-frames", encode(x264()), timed=False),
    Case("raw_b_frames.h265", "bare HEVC stream with B-frames", encode(x265()), timed=False),
    Case(
        "raw_one_frame.h264",
        "bare H.264 stream of a single frame",
        encode(x264(), numbers=[0]),
        barcodes=[0],
        timed=False,
    ),
    Case(
        "raw_one_frame.h265",
        "bare HEVC stream of a single frame",
        encode(x265(), numbers=[0]),
        barcodes=[0],
        timed=False,
    ),
    Case(
        "fragmented.mp4",
        "fragmented MP4: the header lists no samples",
        encode(f"{x264()} -movflags +frag_keyframe+empty_moov+default_base_moof"),
    ),
    Case("moov_at_end.mp4", "the MP4 index comes after the media", encode(x264())),
    Case(
        "browser_recording.webm",
        "live WebM with Opus audio and no cues or duration",
        encode(f"{VP8} -deadline realtime -g 30 -c:a libopus -live 1", audio_ms=WHOLE),
        clicks_ms=CLICKS_MS,
    ),
    # Timing
    Case(
        "edit_list_trim.mp4",
        "cut by stream copy: an edit list hides the first 7 stored frames",
        remux((".mp4", encode(f"{x264()} -c:a aac", audio_ms=WHOLE)), before="-ss 0.28"),
        barcodes=range(7, FRAMES),
        clicks_ms=[ms - 280 for ms in CLICKS_MS],
    ),
    Case(
        "variable_rate.mp4",
        "50 fps, then 10 fps, a pause of over a second, then 30 fps",
        encode(_H264, times_ms=_VFR_MS),
        times_ms=_VFR_MS,
    ),
    Case(
        "duplicate_timestamps.mkv",
        "every tenth frame has the same timestamp as the one before it",
        encode(f"{x264(bframes=0)} {_REPEAT}"),
        times_ms=_REPEATED_MS,
    ),
    # Geometry
    *(
        Case(
            f"rotate_{degrees}.mp4",
            f"stored turned; upright only after turning {degrees} degrees clockwise",
            chain(encode(_H264, turns=degrees // 90), rotate(degrees)),
            rotation=degrees,
        )
        for degrees in (90, 180, 270)
    ),
    Case(
        "non_square_pixels.mp4",
        "sample aspect ratio 4:3; players stretch 192 columns to 256",
        encode(_H264, size=(144, 192), filters="setsar=4/3,format=yuv420p"),
        size=(144, 192),
        other_sizes=[SIZE],
    ),
    Case(
        "odd_427x240.webm",
        "odd width with 4:2:0 chroma, VP9",
        encode(f"{VP9} -deadline realtime -g 15", size=(240, 427)),
        size=(240, 427),
    ),
    Case(
        "resolution_change.mkv",
        "H.264 that grows from 256x144 to 384x216 at frame 30",
        join(
            ".ts",
            encode(x264(), numbers=range(30)),
            encode(x264(), numbers=range(30, FRAMES), size=(216, 384)),
        ),
        other_sizes=[(216, 384)],
    ),
    Case(
        "interlaced.mp4",
        "H.264 coded as interlaced (MBAFF), top field first",
        encode(f"{x264('tff=1')} -flags +ildct+ilme", filters="setfield=tff,format=yuv420p"),
    ),
    # Colour
    Case("bt601_limited.mp4", "BT.601, limited range", tagged(_H264, "smpte170m", "tv")),
    Case("bt709_limited.mp4", "BT.709, limited range", tagged(_H264, "bt709", "tv")),
    Case("bt709_full.mp4", "BT.709, full range", tagged(_H264, "bt709", "pc")),
    Case("yuv444.mp4", "H.264 4:4:4", encode(_H264, filters="format=yuv444p")),
    Case(
        "gray.mp4",
        "HEVC with no chroma planes",
        encode(f"{x265()} -color_range pc", filters="format=gray"),
        check_colour=False,
    ),
    # Stream layout
    Case(
        "cover_art_first.mp4",
        "stream 0 is a larger still picture (barcode 4000); the film is stream 1",
        chain(
            remux(
                (".mp4", encode(x264())),
                (".jpg", encode("", numbers=[4000], size=(288, 512), filters="format=yuvj420p")),
                after="-map 0 -map 1 -disposition:v:1 attached_pic",
            ),
            tags_first,
        ),
        video_stream=1,
    ),
    Case(
        "two_video_streams.mkv",
        "a second, smaller, shorter stream (barcodes from 1000) follows the default one",
        remux(
            (".mkv", encode(x264())),
            (".mkv", encode(x264(), numbers=range(1000, 1030), size=(96, 128))),
            after="-map 0 -map 1 -disposition:v:0 default -disposition:v:1 0",
        ),
    ),
    Case(
        "audio_first_and_late.mp4",
        "audio is stream 0 and starts half a second after the video",
        encode(f"-map 1:a -map 0:v {_H264} -c:a aac", audio_ms=(500, WHOLE[1])),
        video_stream=1,
        clicks_ms=CLICKS_MS,
    ),
    Case(
        "audio_only.mp4",
        "a sound MP4 with no video stream",
        remux((".mp4", encode(f"{x264()} -c:a aac", audio_ms=WHOLE)), after="-vn"),
        error="no_video_stream",
    ),
    # Damage
    Case(
        "truncated.mp4",
        "download cut short inside frame 30; the header still promises 60",
        chain(encode(_H264), truncate(30)),
        intact=range(30),
    ),
    Case(
        "corrupt_middle.mp4",
        "bytes zeroed in the second of four groups; the other groups are untouched",
        chain(encode(_H264), zero_out(16, 20)),
        intact=[*range(16), *range(30, FRAMES)],
    ),
    Case(
        "truncated_no_index.mp4",
        "download cut short before the index at the end",
        chain(encode(x264()), truncate(30)),
        error="unreadable",
    ),
    Case("zero_bytes.mp4", "an empty file", write(b""), error="unreadable"),
    Case("web_page.mp4", "an HTML error page saved as a video", write(_PAGE), error="unreadable"),
]
