import functools
import socket

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.audio.decoding import decode
from app.engine import SAMPLE_RATE
from app.errors import AudioUndecodableError, VoxsealError
from tests.audio.transcoding import AMR_FILE, FORMATS, FFmpeg, Sndfile, example, transcode

# An exception in a callback from C is printed, not raised.
pytestmark = pytest.mark.filterwarnings("error")

SPEECH = example()[: 3 * SAMPLE_RATE]
OTHER_FORMATS = {"ogg-flac": FFmpeg("ogg", "flac"), "au": Sndfile("AU", "PCM_16"), "w64": Sndfile("W64", "PCM_16")}


@functools.cache
def encode_file(name):
    if name in OTHER_FORMATS:
        return OTHER_FORMATS[name].write(SPEECH)
    return AMR_FILE.read_bytes() if name == "amr" else transcode(SPEECH, name)


def test_an_empty_upload_is_reported_as_empty():
    with pytest.raises(AudioUndecodableError, match="empty"):
        decode(b"")


@pytest.mark.parametrize(
    "data",
    [b"hello", b'{"audio": "clip.wav"}', b"%PDF-1.7\n" * 99, bytes(50_000), np.random.default_rng(0).bytes(50_000)],
    ids=["text", "json", "pdf", "zeros", "random"],
)
def test_other_content_is_refused_with_the_formats_to_use(data):
    with pytest.raises(AudioUndecodableError, match="WAV, FLAC"):
        decode(data)


@pytest.mark.parametrize("container", ["WAV", "AIFF", "NIST"])
def test_a_header_without_samples_is_refused(container):
    with pytest.raises(AudioUndecodableError, match="no audio"):
        decode(Sndfile(container, "PCM_16").write(np.zeros(0)))


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s64le"), ("matroska", "tta")])
def test_a_codec_outside_the_list_is_refused(container, codec):
    with pytest.raises(AudioUndecodableError, match="known codec"):
        decode(FFmpeg(container, codec).write(SPEECH))


@pytest.mark.parametrize("container", ["WAV", "CAF"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, -1e20])
def test_one_out_of_range_sample_is_refused(container, value):
    with pytest.raises(AudioUndecodableError, match="NaN"):
        decode(Sndfile(container, "FLOAT", 48_000).write(np.insert(SPEECH, 1_000, value)))


def test_floats_on_an_integer_scale_decode():
    loud = SPEECH * 2**31
    stereo = Sndfile("WAV", "FLOAT").write(np.column_stack([loud / 2, loud]))
    np.testing.assert_array_equal(decode(stereo, single_party=True), loud)


@pytest.mark.parametrize("frames", [1, 480])
def test_a_very_short_clip_decodes(frames):
    data = Sndfile("WAV", "PCM_16", 48_000).write(np.zeros((frames, 2)))
    assert len(decode(data, single_party=True)) == frames // 3


@pytest.mark.parametrize("name", sorted({*FORMATS, *OTHER_FORMATS, "amr"} - {"wav-streamed"}))
@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.85, 0.95])
def test_a_truncated_file_is_refused(name, fraction):
    data = encode_file(name)
    with pytest.raises(AudioUndecodableError, match=r"cut off|no audio"):
        decode(data[: int(len(data) * fraction)])


def test_a_truncated_streamed_wav_is_the_same_as_a_shorter_one():
    data, shorter = encode_file("wav-streamed"), transcode(SPEECH[:SAMPLE_RATE], "wav-streamed")
    assert data.startswith(shorter)
    np.testing.assert_array_equal(decode(shorter), decode(data)[:SAMPLE_RATE])


@pytest.mark.parametrize(
    ("name", "marker"),
    [("ogg-opus", b"OggS"), ("webm-no-duration", b"\x1f\x43\xb6\x75"), ("mp3-vbr-no-xing", b"\xff\xfb")],
    ids=["ogg page", "webm cluster", "mp3 frame"],
)
def test_a_live_recording_may_stop_at_a_frame_boundary(name, marker):
    data = encode_file(name)
    samples = decode(data[: data.rindex(marker)])
    assert SAMPLE_RATE // 2 < len(samples) < len(decode(data))
    np.testing.assert_allclose(samples[:8_000], decode(data)[:8_000], atol=1e-5)


@pytest.mark.parametrize("name", ["mp3", "mp3-vbr-no-xing"])
@pytest.mark.parametrize(
    "tail",
    [b"TAG" + bytes(125), b"APETAGEX" + bytes(range(200)) + b"\xff\xfb\x90\xc4", bytes(100), b"\xff" * 100],
    ids=["id3v1", "ape with a picture", "zeros", "ones"],
)
def test_what_follows_the_last_mp3_frame_is_not_treated_as_truncation(name, tail):
    np.testing.assert_allclose(decode(encode_file(name) + tail)[:40_000], decode(encode_file(name))[:40_000], atol=1e-5)


def build_playlists(target):
    return [
        f"ffconcat version 1.0\nfile '{target}'\n",
        f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n",
        str(target),
    ]


def test_an_upload_that_names_a_file_is_refused(tmp_path, monkeypatch):
    (tmp_path / "clip.mp3").write_bytes(encode_file("mp3"))
    monkeypatch.chdir(tmp_path)
    for playlist in build_playlists("clip.mp3") + build_playlists(tmp_path / "clip.mp3"):
        with pytest.raises(AudioUndecodableError, match="not audio"):
            decode(playlist.encode())


def test_an_upload_that_names_a_url_is_refused_without_a_connection():
    with socket.create_server(("127.0.0.1", 0)) as server:
        for playlist in build_playlists(f"http://127.0.0.1:{server.getsockname()[1]}/clip.mp3"):
            with pytest.raises(AudioUndecodableError, match="not audio"):
                decode(playlist.encode())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@st.composite
def damaged_files(draw):
    data = bytearray(encode_file(draw(st.sampled_from([*FORMATS, "amr"]))))
    # Most of what can go wrong is in the headers and indexes, at either end.
    offsets = st.integers(0, 127) | st.integers(0, len(data) - 1) | st.integers(len(data) - 1_000, len(data) - 1)
    patches = st.binary(min_size=1, max_size=8) | st.sampled_from([bytes(4), b"\xff" * 4, b"\xff" * 8])
    for offset, patch in draw(st.lists(st.tuples(offsets, patches), min_size=1, max_size=4)):
        data[offset : offset + len(patch)] = patch
    return bytes(data[: draw(st.none() | offsets)])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(damaged_files())
def test_a_damaged_file_gives_usable_samples_or_a_clear_error(data):
    try:
        samples = decode(data, single_party=True)
    except VoxsealError as error:
        assert str(error).endswith(".")
    else:
        assert (samples.dtype, samples.ndim) == (np.float32, 1)
        assert np.isfinite(samples @ samples)
