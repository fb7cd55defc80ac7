"""Telephony codecs, damaged packets, concatenated files and stale size fields."""

import io

import av
import numpy as np
import pytest
import soundfile
import soxr

from app.audio import limits
from app.audio.decoding import decode
from app.audio.live import LiveDecoder
from app.engine import SAMPLE_RATE
from app.errors import AudioUndecodableError, InvalidRequestError
from tests.audio.test_formats import compute_correlation
from tests.audio.transcoding import AMR_FILE, FFmpeg, Sndfile, example, transcode

SPEECH = example()[: 3 * SAMPLE_RATE]
NARROWBAND = soxr.resample(SPEECH, SAMPLE_RATE, 8_000)
CONTAINERS = ["WAV", "WAVEX", "RF64", "AIFF", "W64", "AU", "CAF"]
TRAILERS = {
    "list": b"LIST" + (1_004).to_bytes(4, "little") + b"INFO" + b"text" * 250,
    "id3v2": b"ID3\3\0\0\0\0\4\0" + b"text" * 128,
    "id3v1": b"TAG" + b"x" * 125,
}


def encode_raw(encoding):
    if encoding == "g722":
        return FFmpeg("g722", "g722").write(SPEECH), 16_000
    return Sndfile("RAW", "GSM610", 8_000).write(NARROWBAND), 8_000


def encode_with_stale_size(container, sample_count):
    stale, complete = (Sndfile(container, "PCM_16").write(samples) for samples in (SPEECH[:sample_count], SPEECH))
    return stale + complete[len(stale) :], complete


@pytest.mark.parametrize(
    "target",
    [
        FFmpeg("wav", "g722"),
        *(FFmpeg("wav", "g726", 8_000, bit_rate=bit_rate) for bit_rate in (16_000, 32_000, 40_000)),
        FFmpeg("wav", "g723_1", 8_000, bit_rate=6_300),
        FFmpeg("asf", "wmav1"),
        FFmpeg("asf", "wmav2"),
        FFmpeg("ac3", "ac3", 48_000),
        FFmpeg("eac3", "eac3", 48_000),
        FFmpeg("wv", "wavpack"),
        FFmpeg("avi", "pcm_s16le"),
        FFmpeg("voc", "pcm_s16le"),
        FFmpeg("sox", "pcm_s32le"),
        FFmpeg("ircam", "pcm_s16le"),
    ],
    ids=lambda target: f"{target.container}-{target.codec}",
)
def test_recorder_formats_decode(target):
    decoded = decode(target.write(soxr.resample(SPEECH, SAMPLE_RATE, target.rate)))
    assert len(decoded) == pytest.approx(len(SPEECH), abs=0.1 * SAMPLE_RATE)
    assert compute_correlation(decoded, SPEECH) > 0.8


@pytest.mark.parametrize("encoding", ["gsm", "g722"])
def test_stateful_encodings_decode_equally_as_uploads_and_streams(encoding):
    data, rate = encode_raw(encoding)
    expected = decode(data, encoding=encoding, sample_rate=rate)
    assert compute_correlation(expected, SPEECH) > 0.9
    decoder, parts = LiveDecoder(encoding, rate, 0.25), []
    for start in range(0, len(data), 101):
        decoder.append_bytes(data[start : start + 101])
        parts += decoder.decode_chunks()
    np.testing.assert_allclose(np.concatenate([*parts, decoder.flush_buffer()]), expected, atol=1e-5)
    with pytest.raises(InvalidRequestError, match=f"sample_rate={rate}"):
        decode(data, encoding=encoding, sample_rate=44_100)


def test_other_bytes_declared_as_gsm_are_refused():
    with pytest.raises(AudioUndecodableError, match="33-byte"):
        decode(transcode(SPEECH, "wav-gsm"), encoding="gsm", sample_rate=8_000)


def compute_ogg_crc(page):
    crc = 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1) ^ (0x104C11DB7 if crc >> 31 else 0)
    return crc.to_bytes(4, "little")


@pytest.mark.parametrize("name", ["ogg-opus", "ogg-vorbis"])
def test_an_empty_last_ogg_packet_is_ignored(name):
    data = transcode(SPEECH, name)
    offset = data.rindex(b"OggS")
    last_page = bytearray(data[offset:])
    sequence = (int.from_bytes(last_page[18:22], "little") + 1).to_bytes(4, "little")
    empty_page = last_page[:18] + sequence + bytes(4) + b"\1\0"
    last_page[5] &= ~4  # The end-of-stream flag.
    for page in last_page, empty_page:
        page[22:26] = bytes(4)
        page[22:26] = compute_ogg_crc(page)
    decoded = decode(data[:offset] + last_page + empty_page)
    np.testing.assert_allclose(decoded[:47_000], decode(data)[:47_000], atol=1e-5)


def damage_packets(data, selection):
    damaged, rng = bytearray(data), np.random.default_rng(0)
    with av.open(io.BytesIO(data)) as container:
        for packet in [packet for packet in container.demux() if packet.size > 20][selection]:
            damaged[packet.pos + 7 : packet.pos + packet.size] = rng.bytes(packet.size - 7)
    return bytes(damaged)


@pytest.mark.parametrize("name", ["aac", "m4a-index-last", "mp3", "flac", "webm"])
def test_a_damaged_packet_loses_only_its_own_samples(name):
    data = transcode(SPEECH, name)
    decoded, expected = decode(damage_packets(data, slice(5, 6))), decode(data)
    assert len(decoded) == pytest.approx(len(expected), abs=0.3 * SAMPLE_RATE)
    assert compute_correlation(decoded[-SAMPLE_RATE:], expected[-SAMPLE_RATE:]) > 0.95


def test_extensive_damage_is_refused():
    with pytest.raises(AudioUndecodableError, match="packets cannot be decoded"):
        decode(damage_packets(transcode(SPEECH, "aac"), slice(10, None, 2)))


@pytest.mark.parametrize(
    "name",
    [
        "wav-16",
        "wav-streamed",
        "wav-gsm",
        "rf64",
        "aiff",
        "sphere",
        "flac",
        "ogg-opus",
        "ogg-vorbis",
        "webm",
        "m4a-index-last",
    ],
)
def test_concatenated_files_decode_completely(name):
    parts = [transcode(samples, name) for samples in np.split(SPEECH, [SAMPLE_RATE])]
    decoded, expected = decode(b"".join(parts), channel=0), np.concatenate([decode(part, channel=0) for part in parts])
    assert len(decoded) == pytest.approx(len(expected), abs=2)
    assert compute_correlation(decoded, expected) > 0.98


def test_concatenated_amr_files_decode_completely():
    np.testing.assert_equal(len(decode(AMR_FILE.read_bytes() * 2)), 2 * len(decode(AMR_FILE.read_bytes())))


def test_too_many_concatenated_files_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SEGMENTS", 2)
    with pytest.raises(AudioUndecodableError, match="concatenated"):
        decode(transcode(SPEECH, "wav-16") * 3)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("sample_count", [0, SAMPLE_RATE])
def test_samples_after_a_stale_size_are_decoded(container, sample_count):
    stale, complete = encode_with_stale_size(container, sample_count)
    np.testing.assert_array_equal(decode(stale), decode(complete))


@pytest.mark.parametrize("trailer", TRAILERS.values(), ids=TRAILERS)
def test_trailing_metadata_is_not_decoded(trailer):
    stale, complete = encode_with_stale_size("WAV", SAMPLE_RATE)
    expected = soundfile.read(io.BytesIO(complete), dtype="float32")[0]
    streamed = complete[:40] + b"\xff" * 4 + complete[44:]
    for data in complete, stale, streamed:
        np.testing.assert_array_equal(decode(data + trailer), expected)
        np.testing.assert_array_equal(decode((data + trailer) * 2), np.tile(expected, 2))


@pytest.mark.parametrize(
    "trailer", [b"abcd" + (999).to_bytes(4, "little") + b"x" * 999, bytes(999)], ids=["chunk", "zeros"]
)
def test_unknown_chunks_and_padding_are_not_decoded(trailer):
    data = transcode(SPEECH, "wav-16")
    np.testing.assert_array_equal(decode(data + trailer), decode(data))


def assert_decodes_as_parts(parts, prefix=b""):
    expected = np.concatenate([decode(part, channel=0) for part in parts])
    decoded = decode(b"".join(prefix + part for part in parts), channel=0)
    assert len(decoded) == pytest.approx(len(expected), abs=2)
    assert compute_correlation(decoded, expected) > 0.98


@pytest.mark.parametrize("prefix", [b"", TRAILERS["id3v2"]], ids=["plain", "id3"])
def test_concatenated_files_of_different_formats_decode_completely(prefix):
    names = ["wav-16", "wav-streamed", "rf64", "aiff", "flac", "ogg-opus", "webm", "m4a-index-last", "mp3"]
    files = {name: transcode(SPEECH[SAMPLE_RATE : 2 * SAMPLE_RATE], name) for name in names}
    for data in files.values():
        assert_decodes_as_parts([data, files["wav-16"], data], prefix)
        assert_decodes_as_parts([files["flac"], data, files["ogg-opus"]], prefix)


@pytest.mark.parametrize("name", ["mp3-vbr", "aac"])
def test_an_appended_elementary_stream_is_decoded(name):
    wav, stream = transcode(SPEECH, "wav-16"), transcode(SPEECH, name)
    for first in wav, wav + TRAILERS["list"], wav + TRAILERS["id3v1"], transcode(SPEECH, "ogg-opus"):
        assert_decodes_as_parts([first, stream])


@pytest.mark.parametrize("rate", [8_000, 16_000, 48_000])
def test_an_appended_mp3_of_each_mpeg_version_is_decoded(rate):
    assert_decodes_as_parts([transcode(SPEECH, "wav-16"), Sndfile("MP3", "MPEG_LAYER_III", rate).write(SPEECH)])


def test_samples_after_a_stale_size_are_decoded_after_an_id3_tag():
    stale, complete = encode_with_stale_size("WAV", SAMPLE_RATE)
    np.testing.assert_array_equal(decode(TRAILERS["id3v2"] + stale), decode(complete))


@pytest.mark.parametrize("container", ["ogg", "matroska", "mp4"])
def test_a_nested_flac_header_does_not_split_the_file(container):
    assert len(decode(FFmpeg(container, "flac").write(SPEECH))) == len(SPEECH)


def test_an_unreadable_remainder_is_refused():
    for data in (
        transcode(SPEECH, "ogg-opus") + b"text" * 99,
        transcode(SPEECH, "wav-16") + transcode(SPEECH, "flac")[:999],
    ):
        with pytest.raises(AudioUndecodableError, match="Part 2 of the concatenated"):
            decode(data)
