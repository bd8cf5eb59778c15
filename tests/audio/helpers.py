"""Films with known sound, written and decoded with plain PyAV."""

import io
from fractions import Fraction

import av
import numpy as np

from tests.support import repeatable

FPS = 5
_FLOAT = {"aac", "ac3", "eac3", "libmp3lame", "wmav2"}
# Noise substitution would make a decoder's output depend on where it began.
_OPTIONS = {"aac": {"aac_coder": "fast", "aac_pns": "0"}, "libopus": {"compression_level": "0"}}
_VIDEO = {"webm": "libvpx", "asf": "wmv2", "avi": "mpeg4", "mpeg": "mpeg2video"}


def sweep(seconds, rate=44_100, channels=2):
    """Rising tones, another in each channel, so that no shifted copy resembles them."""
    time = np.arange(round(seconds * rate)) / rate
    pitch = 300 + 170 * np.arange(channels)[:, None] + 11 * time
    return (0.3 * np.sin(2 * np.pi * pitch * time)).astype(np.float32)


def as_int16(sound):
    return np.rint(sound * 32768).astype(np.int16)


def film(
    container,
    codec,
    sound,
    rate=44_100,
    *,
    seconds=None,
    start=0,
    chunks=(1024,),
    moved=lambda seconds: 0,
    video=True,
    options=None,
) -> bytes:
    """A file whose picture and sound begin together, at `start` seconds on its clock.

    Args:
        seconds: The length of the picture; by default that of the sound.
        chunks: The lengths that packets of PCM take in turn.
        moved: From a packet's time to the seconds by which it is stamped later; None drops it.
    """
    file = io.BytesIO()
    options = {"fflags": "+bitexact", **(options or {})}
    with av.open(file, "w", format=container, container_options=options) as output:
        packets = []
        if video:
            encoder = _VIDEO.get(container, "libx264")
            picture = output.add_stream(encoder, FPS, repeatable(encoder, {"g": "10"}))
            picture.height, picture.width, picture.thread_count = 32, 32, 1
        layout = av.AudioLayout(f"{len(sound)}c").name
        track = output.add_stream(codec, rate, _OPTIONS.get(codec), layout=layout)
        track.bit_rate = 64_000 * len(sound)
        for index in range(round(FPS * (seconds or sound.shape[1] / rate)) if video else 0):
            noise = np.random.default_rng(index).integers(0, 256, (48, 32), np.uint8)
            frame = av.VideoFrame.from_ndarray(noise, "yuv420p")
            frame.pts, frame.time_base = index + start * FPS, Fraction(1, FPS)
            packets += picture.encode(frame)
        packets += picture.encode(None) if video else []
        for packet in _encoded(track, sound, rate, layout, start * rate, chunks):
            shift = moved(float(packet.pts * packet.time_base) - start)
            if shift is not None:
                packet.pts = packet.dts = packet.pts + round(shift / packet.time_base)
                packets.append(packet)
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def _encoded(track, sound, rate, layout, first, chunks):
    at = number = 0
    while at < sound.shape[1]:
        piece = sound[:, at : at + chunks[number % len(chunks)]]
        if track.name in _FLOAT:
            frame = av.AudioFrame.from_ndarray(piece.copy(), "fltp", layout)
        else:
            frame = av.AudioFrame.from_ndarray(as_int16(piece).T.reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, first + at, Fraction(1, rate)
        yield from track.encode(frame)
        at, number = at + piece.shape[1], number + 1
    yield from track.encode(None)


def repeated(data, container, seconds, times) -> bytes:
    """A long file, made cheaply by copying the packets of a short one."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        for turn in range(times):
            with av.open(io.BytesIO(data)) as source:
                if not turn:
                    copies = [output.add_stream_from_template(each) for each in source.streams]
                count = 0
                for packet in source.demux():
                    is_sound = packet.stream.type == "audio"
                    count += is_sound
                    if not packet.size or (is_sound and count == 1):  # the encoder's delay
                        continue
                    shift = round(turn * seconds / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = copies[packet.stream.index]
                    output.mux(packet)
    return file.getvalue()


def decode_sound(data):
    """(samples, rate, the first sample's seconds from the first frame), with no seek."""
    with av.open(io.BytesIO(data), metadata_errors="ignore") as container:
        frames = list(container.decode(audio=0))
    with av.open(io.BytesIO(data), metadata_errors="ignore") as container:
        origin = next(container.decode(video=0)).time if container.streams.video else 0
    to_float = av.AudioResampler("fltp")
    pieces = [piece.to_ndarray() for frame in frames for piece in to_float.resample(frame)]
    return np.concatenate(pieces, axis=1), frames[0].sample_rate, frames[0].time - origin


def cut(sound, first, count):
    """`count` samples from `first` on, with silence outside the sound."""
    padded = np.pad(sound, ((0, 0), (max(-first, 0), max(first + count - sound.shape[1], 0))))
    return padded[:, max(first, 0) :][:, :count]


def lateness(heard, sound, first, reach=3000):
    """By how many samples `heard` lags the part of `sound` that begins at `first`."""
    around, size = cut(sound, first - reach, heard.shape[1] + 2 * reach)[0], 1 << 18
    match = np.fft.irfft(np.fft.rfft(around, size) * np.fft.rfft(heard[0], size).conj())
    return reach - int(match[: 2 * reach].argmax())


def audio_packets(data):
    """(seconds, offset, size) of each packet of sound."""
    with av.open(io.BytesIO(data)) as container:
        packets = [packet for packet in container.demux(audio=0) if packet.size]
        return [(float(each.pts * each.time_base), each.pos, each.size) for each in packets]


class CountingFile(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        data = super().read(size)
        self.bytes_read += len(data)
        return data
