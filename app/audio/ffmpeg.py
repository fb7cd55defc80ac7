"""Reading by FFmpeg: every compressed format, and the files that libsndfile can't read."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from app.audio.blocks import BLOCK_SAMPLES, Block
from app.audio.limits import DecoderUsage, check_layout
from app.audio.upload import TRUNCATED_MESSAGE, UploadBuffer, get_ogg_page_end
from app.errors import AudioUndecodableError

_OPTIONS = {
    # Together these keep FFmpeg to the uploaded bytes: no playlist formats, and no way to open a file or URL.
    "format_whitelist": (
        "aac,ac3,aiff,amr,asf,au,avi,caf,dss,eac3,flac,ilbc,ircam,loas,matroska,mov,mp3,nistsphere,ogg,qcp,sox,voc,"
        "w64,wav,wv"
    ),
    "protocol_whitelist": "none",
    # Opening a file decodes its cover art or first video frame, which can take hundreds of megabytes.
    "max_pixels": "1",
}

# Prefixes of decoder names. FFmpeg has hundreds more, each of them code that an upload could reach.
# WMA Pro, WMA Lossless and APE are excluded: one small packet of theirs can hold an unbounded amount of audio.
_CODECS = (
    *("aac", "ac3", "eac3", "mp1", "mp2", "mp3", "opus", "vorbis", "wmav1", "wmav2"),
    *("adpcm_", "alac", "flac", "pcm_", "wavpack"),
    *("amr", "dss_sp", "evrc", "g722", "g723_1", "g726", "g728", "g729", "gsm", "ilbc", "qcelp", "speex"),
    *("truespeech", "wmavoice"),
)

# Formats whose duration comes from the header. For the rest FFmpeg estimates it from what is there.
_DECLARE_DURATION = {"flac", "matroska", "mov", "nistsphere"}
_DURATION_TOLERANCE_SECONDS = 0.25
_PADDING_BYTES = 2**14  # More than a packet of compressed audio.

_MAX_DAMAGED_FRACTION = 0.1

_DAMAGED_MESSAGE = "The audio file is damaged or cut off. Send the whole file, or export it again."


def read_blocks(data: bytes, usage: DecoderUsage) -> Iterator[Block]:
    """Decode the first audio track. Its packets are counted in `usage`."""
    with _open_container(data) as container:
        try:
            yield from join_frames(_decode_frames(container, data, usage))
        except av.FFmpegError as error:
            raise AudioUndecodableError(_DAMAGED_MESSAGE) from error


def _open_container(data: bytes, format_name: str | None = None) -> InputContainer:
    try:
        return av.open(UploadBuffer(data), "r", format_name, options=_OPTIONS)
    except av.FFmpegError as error:
        raise AudioUndecodableError(
            "The upload is not audio in a known format, or it is cut off. Send a whole WAV, FLAC, MP3, Ogg, WebM, "
            "M4A, WMA, AMR, AIFF or SPHERE file, or describe headerless audio with ?encoding= and ?sample_rate=."
        ) from error


def _decode_frames(container: InputContainer, data: bytes, usage: DecoderUsage) -> Iterator[av.AudioFrame]:
    track = next((track for track in container.streams.audio if _has_known_codec(track)), None)
    if track is None:
        raise AudioUndecodableError("The file has no audio track in a known codec. Send a recording with sound.")
    track.codec_context.thread_count = 1  # The default is a pool as large as the host, for each upload.
    codec = track.codec_context.name

    last_packets: dict[int, av.Packet[Any]] = {}
    audio_count = damaged_count = packet_bytes = 0
    is_last_damaged = False
    for packet in _demux_packets(container):
        usage.count_packet()
        packet_bytes += packet.size
        if packet.pts is not None:
            last_packets[packet.stream_index] = packet
        if (
            packet.size and packet.stream_index == track.index
        ):  # An empty packet would flush the decoder and end the stream.
            if _is_oversized(packet, codec):
                raise AudioUndecodableError(_DAMAGED_MESSAGE)
            audio_count += 1
            try:
                yield from track.decode(packet)
                is_last_damaged = False
            except av.FFmpegError:  # Decoders report invalid data under several error codes.
                damaged_count += 1
                is_last_damaged = True
    yield from track.decode(None)

    if damaged_count > audio_count * _MAX_DAMAGED_FRACTION:
        raise AudioUndecodableError(
            f"The audio file is damaged or cut off: {damaged_count} of {audio_count} packets cannot be decoded. "
            "Send the whole file, or export it again."
        )
    # Where the demuxer does not detect truncation, it shows as an invalid last packet. In MP3 that may be a tag.
    name = _get_format_name(container)
    if is_last_damaged and name not in ("matroska", "mp3", "ogg"):
        raise AudioUndecodableError(TRUNCATED_MESSAGE)
    end_seconds = max((_get_end_seconds(packet) for packet in last_packets.values()), default=0.0)
    if end_seconds < _get_declared_seconds(container, track, len(data)) - _DURATION_TOLERANCE_SECONDS:
        raise AudioUndecodableError(TRUNCATED_MESSAGE)
    # These may declare no length. FFmpeg reports no error when they are truncated.
    if name in ("matroska", "mp3") and _ends_inside_a_packet(data, name, packet_bytes):
        raise AudioUndecodableError(TRUNCATED_MESSAGE)
    if name == "ogg" and get_ogg_page_end(data, data.rfind(b"OggS")) > len(data):
        raise AudioUndecodableError(TRUNCATED_MESSAGE)


def _demux_packets(container: InputContainer) -> Iterator[av.Packet[Any]]:
    """Yield all packets, with an empty one for each that the Ogg demuxer rejects, as it does zero-length ones."""
    while True:
        try:
            yield from container.demux()
            return
        except av.InvalidDataError:
            if _get_format_name(container) != "ogg":
                raise
            yield av.Packet()


def _get_format_name(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _ends_inside_a_packet(data: bytes, format_name: str, packet_bytes: int) -> bool:
    """Whether the upload's packets exceed `packet_bytes` after zero padding completes a truncated one."""
    padded_bytes, last = 0, b""
    with _open_container(data + bytes(_PADDING_BYTES), format_name) as container:
        for packet in container.demux():
            if packet.size and (packet.pos or 0) < len(data):
                padded_bytes, last = padded_bytes + packet.size, bytes(packet)
    if format_name == "mp3" and (len(last) > _PADDING_BYTES or not last.startswith(b"\xff")):
        return False  # Not a frame, but a closing tag or padding, which absorbs whatever follows it.
    return padded_bytes > packet_bytes


def _has_known_codec(track: av.AudioStream) -> bool:
    codec = track.codec_context.name if track.codec_context else ""
    return codec.startswith(_CODECS) and not codec.startswith("pcm_s64")  # PyAV makes no arrays of 64-bit integers.


def _is_oversized(packet: av.Packet[Any], codec: str) -> bool:
    """PyAV decodes a packet whole, before its length can be counted. One full of tiny frames would take gigabytes."""
    if codec == "flac":  # Its frames may be large, so count their sync codes, of which a few occur by chance.
        content = bytes(packet)
        return content.count(b"\xff\xf8") + content.count(b"\xff\xf9") > 128
    return packet.size > 2**16 and not codec.startswith(("alac", "pcm_"))


def _get_end_seconds(packet: av.Packet[Any]) -> float:
    return float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base)


def _get_declared_seconds(container: InputContainer, track: av.AudioStream, size: int) -> float:
    """The duration in the header, or 0 if it declares none."""
    if track.duration and track.time_base:
        seconds = float(track.duration * track.time_base)
    else:
        seconds = (container.duration or 0) / av.time_base
    name = _get_format_name(container)
    if name == "mp3":
        # An estimate never needs more bytes than the upload has, so such a duration is from a Xing header.
        return seconds if seconds * (track.codec_context.bit_rate or 0) / 8 > size * 1.01 else 0.0
    return seconds if name in _DECLARE_DURATION else 0.0


def join_frames(frames: Iterable[av.AudioFrame]) -> Iterator[Block]:
    """Join frames into blocks. Converting each 20 ms frame to an array would cost as much as decoding it."""
    for (rate, layout, _), run in groupby(frames, lambda frame: (frame.rate, frame.layout, frame.format.name)):
        check_layout(rate, layout.nb_channels)
        step = BLOCK_SAMPLES // layout.nb_channels
        queue = av.AudioFifo()
        for frame in run:
            frame.pts = None  # The FIFO rejects timestamps with gaps, which live recordings have.
            queue.write(frame)
            if queue.samples >= step and (joined := queue.read()):
                yield _convert_frame(joined)
        if joined := queue.read():
            yield _convert_frame(joined)


def _convert_frame(frame: av.AudioFrame) -> Block:
    # Not by av.AudioResampler, whose filter graph holds on to its buffers until the garbage collector runs.
    stored = frame.to_ndarray()
    if not frame.format.is_planar:
        stored = stored.reshape(frame.samples, -1).T
    with np.errstate(over="ignore", invalid="ignore"):  # Doubles that don't fit are refused later, as infinite.
        samples = stored.astype(np.float32, order="C", copy=False)
    if stored.dtype.kind != "f":
        samples *= 2.0 ** (1 - frame.format.bits)
    if stored.dtype.kind == "u":
        samples -= 1
    return Block(samples, frame.rate)
