"""Recognize the start of an audio file, or of its metadata, at an offset of an upload."""

import re

from app.audio.patterns import PatternSet

WAVE64_GUID_SUFFIX = b"\xf3\xac\xd3\x11"
ID3V1_BYTES = 128
FTYP_OFFSET = 4  # An MP4 file starts with the size of its ftyp box.

_CONTAINER_SUFFIXES = {
    b"RIFF": rb"....(?:WAVE|AVI )",
    b"RIFX": rb"....WAVE",
    b"RF64": rb"....WAVE",
    b"FORM": rb"....AIF[FC]",
    b"riff": rb"\x2e\x91\xcf\x11",  # Wave64
    b".snd": rb"\0\0.{6}\0\0\0",  # AU
    b"caff": rb"\0\x01\0\0",
    b"NIST": rb"_1A\n",
    b"Crea": rb"tive Voice File",
    b"OggS": rb"\0\x02\0{8}",  # A beginning-of-stream page
    b"fLaC": rb"[\0\x80]\0\0\x22",
    b"#!AM": rb"R(?:-WB)?\n",
    b"\x1aE\xdf\xa3": rb".{1,8}\x42\x86",  # Matroska, WebM
    b"ftyp": rb"(?<=\0\0\0.ftyp)",  # MP4
    b"\x30\x26\xb2\x75": rb"\x8e\x66\xcf\x11",  # ASF
}
_ID3_SUFFIXES = dict.fromkeys([b"ID3\2", b"ID3\3", b"ID3\4"], rb"\0.[\0-\x7f]{4}")
_ID3 = PatternSet(_ID3_SUFFIXES)
_MAX_ID3_TAGS = 4

CONTAINERS = PatternSet(_CONTAINER_SUFFIXES)
FILE_HEADERS = PatternSet(_CONTAINER_SUFFIXES | _ID3_SUFFIXES)
METADATA = PatternSet(
    _ID3_SUFFIXES
    | dict.fromkeys([b"id3 ", b"ID3 "], rb"....ID3")
    | dict.fromkeys([b"cue ", b"smpl", b"cart", b"iXML", b"_PMX", b"JUNK"], rb"..\0\0")
    | dict.fromkeys([b"NAME", b"AUTH", b"ANNO", b"COMT", b"MARK", b"APPL", b"info"], rb"\0\0")
    | dict.fromkeys([b"junk", b"list", b"levl"], WAVE64_GUID_SUFFIX)
    | {b"LIST": rb"....(?:INFO|adtl)", b"APET": rb"AGEX", b"bext": rb"(?:..\0\0|" + WAVE64_GUID_SUFFIX + b")"}
)

_WAVPACK_BLOCK = re.compile(rb"wvpk...\0[\x02-\x10]\x04", re.DOTALL)
_MIN_FRAME_COUNT = 4  # PCM samples often resemble one frame header, but not a chain of them.
_MPEG1_KILOBITS = 0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0
_MPEG2_KILOBITS = 0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0
_MPEG1_RATES = 44_100, 48_000, 32_000


def skip_id3_tags(data: bytes, offset: int) -> int:
    """Return the offset after the ID3v2 tags at `offset`, if there are any."""
    for _ in range(_MAX_ID3_TAGS):
        if not _ID3.matches_at(data, offset):
            break
        size = sum(byte << 7 * index for index, byte in enumerate(reversed(data[offset + 6 : offset + 10])))
        offset += size + (20 if data[offset + 5] & 0x10 else 10)  # The flag announces a footer.
    return offset


def is_container(data: bytes, offset: int) -> bool:
    return CONTAINERS.matches_at(data, offset + FTYP_OFFSET * data.startswith(b"ftyp", offset + FTYP_OFFSET))


def is_elementary_stream(data: bytes, offset: int) -> bool:
    """Whether MP3, ADTS or WavPack frames start at `offset`. These formats have no file header."""
    if _WAVPACK_BLOCK.match(data, offset):
        return True
    sync = data[offset : offset + 2]
    for _ in range(_MIN_FRAME_COUNT):
        if not (data.startswith(sync, offset) and (frame_bytes := _get_frame_bytes(data[offset : offset + 6]))):
            return False
        offset += frame_bytes
    return True


def _get_frame_bytes(header: bytes) -> int:
    """The size of the ADTS or MPEG Layer III frame with this `header`, or 0 if it is neither."""
    if len(header) < 6 or header[0] != 0xFF:
        return 0
    if header[1] & 0xF6 == 0xF0:
        return int.from_bytes(header[3:6]) >> 5 & 0x1FFF if header[2] >> 2 & 15 < 13 else 0  # 13 sample rates
    version, rate_index = header[1] >> 3 & 3, header[2] >> 2 & 3
    kilobits = (_MPEG1_KILOBITS if version == 3 else _MPEG2_KILOBITS)[header[2] >> 4]
    if header[1] & 0xE6 != 0xE2 or version == 1 or rate_index == 3 or not kilobits:
        return 0
    # MPEG-2 halves both the rate and the samples per frame. MPEG-2.5 (version 0) halves the rate again.
    return (144_000 if version else 288_000) * kilobits // _MPEG1_RATES[rate_index] + (header[2] >> 1 & 1)
