"""Split concatenated files and correct stale size fields. Both decoders would silently stop at the declared size."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from app.audio import signatures
from app.audio.upload import MIN_PLACEHOLDER_SIZE, TRUNCATED_MESSAGE, get_ogg_page_end
from app.errors import AudioUndecodableError

type ByteOrder = Literal["little", "big"]

_CHUNK_ID = re.compile(rb"[ -~]{4}")
_MAX_CHUNKS = 256
_MAX_NESTED_HEADERS = 512
_MIN_UNDECLARED_BYTES = 256  # Shorter trailers are padding.
_STREAMED_TRAILER_BYTES = 1_024


class SizeField(NamedTuple):
    """The header field that declares the size of the sample data."""

    offset: int
    width: int
    byte_order: ByteOrder
    origin: int
    """The offset from which the size is counted."""

    def read_size(self, data: bytes) -> int:
        return int.from_bytes(data[self.offset : self.offset + self.width], self.byte_order)


def split_segments(data: bytes) -> Iterator[bytes]:
    """Yield each concatenated file in `data`, with a size field that covers all of its samples."""
    start = 0
    while start < len(data):
        audio_start = signatures.skip_id3_tags(data, start)
        if signatures.is_container(data, audio_start):
            start = audio_start  # Only MP3 and ADTS keep their tags, which their demuxers expect.
        field = _find_size_field(data, start)
        size = field.read_size(data) if field else 0
        if len(data) - start < size < MIN_PLACEHOLDER_SIZE:
            raise AudioUndecodableError(TRUNCATED_MESSAGE)
        has_size = 0 < size < MIN_PLACEHOLDER_SIZE
        # Counted from the start, not from the origin, since some writers include the header in the size.
        end = _find_next_file(data, audio_start, audio_start + (size if has_size else 1))
        if field and has_size:
            end = _find_appended_stream(data, field, end)
        elif data.startswith(b"OggS", start):
            end = _find_ogg_end(data, start, end)
        segment = data[start:end]
        if field:
            field = SizeField(field.offset - start, field.width, field.byte_order, field.origin - start)
            segment = _correct_size(segment, field)
        yield segment
        start = end


def _find_next_file(data: bytes, start: int, offset: int) -> int:
    """The first file header from `offset` on that is not part of the file at `start`, or the end of `data`."""
    if data.startswith(b"wvpk", start):  # WavPack stores the header of its source file.
        return len(data)
    for count, match_offset in enumerate(signatures.FILE_HEADERS.find_offsets(data, offset)):
        if count == _MAX_NESTED_HEADERS:
            raise AudioUndecodableError(f"The file has over {count} nested headers or tags. Export it again.")
        file_offset = match_offset - signatures.FTYP_OFFSET * data.startswith(b"ftyp", match_offset)
        if file_offset > start and not _is_nested(data, start, file_offset):
            return file_offset
    return len(data)


def _is_nested(data: bytes, start: int, offset: int) -> bool:
    """Whether the header at `offset` belongs to the file at `start`."""
    preceding = data[max(start, offset - 10) : offset]
    if data.startswith(b"ID3", offset):
        audio_start = signatures.skip_id3_tags(data, offset)
        if preceding[-8:-4].lower() == b"id3 ":  # A chunk of WAV or AIFF.
            return True
        if signatures.is_container(data, audio_start):
            return False
        # FFmpeg reads across the tags within an elementary stream.
        return not (signatures.is_container(data, start) and signatures.is_elementary_stream(data, audio_start))
    match data[start : start + 4], data[offset : offset + 4]:
        case b"OggS", b"OggS":  # Multiplexed streams start with consecutive beginning-of-stream pages.
            return signatures.is_container(data, data.rfind(b"OggS", start, offset))
        case b"OggS", b"fLaC":
            return b"\x7fFLAC" in preceding
        case b"\x1aE\xdf\xa3", b"fLaC":
            return b"\x63\xa2" in preceding  # Matroska's CodecPrivate element.
        case b"fLaC", _:
            return preceding.endswith((b"riff", b"aiff", b"w64 "))  # From `flac --keep-foreign-metadata`.
    return False


def _find_appended_stream(data: bytes, field: SizeField, end: int) -> int:
    """The offset of an elementary stream between the declared samples and `end`, or else `end`."""
    offset = field.origin + field.read_size(data)
    for _ in range(_MAX_CHUNKS):
        if end - offset < _MIN_UNDECLARED_BYTES:
            break
        offset += data.startswith(b"\0", offset)  # The pad byte of an odd-sized chunk.
        if signatures.is_elementary_stream(data, offset):
            return offset
        if not _CHUNK_ID.match(data, offset):
            break
        is_id3v1 = data.startswith(b"TAG", offset)
        offset = offset + signatures.ID3V1_BYTES if is_id3v1 else _get_chunk_end(data, offset, field)
    return end


def _find_ogg_end(data: bytes, start: int, end: int) -> int:
    """The end of the last page if more than metadata or padding follows it, which FFmpeg would skip. Else `end`."""
    page_end = get_ogg_page_end(data, data.rfind(b"OggS", start, end))
    is_padding = len(data[page_end:end].rstrip(b"\0")) < _MIN_UNDECLARED_BYTES
    return end if is_padding or signatures.METADATA.matches_at(data, page_end) else page_end


def _find_size_field(data: bytes, start: int) -> SizeField | None:
    match data[start : start + 4]:
        case b"RIFF":
            return _find_chunk(data, start + 12, b"data", 4, "little", alignment=2)
        case b"RIFX":
            return _find_chunk(data, start + 12, b"data", 4, "big", alignment=2)
        case b"FORM":
            return _find_chunk(data, start + 12, b"SSND", 4, "big", alignment=2)
        case b"caff":
            return _find_chunk(data, start + 8, b"data", 8, "big", alignment=1)
        case b"RF64" if chunk := _find_chunk(data, start + 12, b"data", 4, "little", alignment=2):
            return SizeField(start + 28, 8, "little", chunk.origin)  # In the ds64 chunk.
        case b"riff" if (offset := data.find(b"data" + signatures.WAVE64_GUID_SUFFIX, start, start + 2**16)) >= 0:
            return SizeField(offset + 16, 8, "little", offset)
        case b".snd":
            return SizeField(start + 8, 4, "big", start + int.from_bytes(data[start + 4 : start + 8]))
    return None


def _find_chunk(
    data: bytes, offset: int, chunk_id: bytes, width: int, byte_order: ByteOrder, *, alignment: int
) -> SizeField | None:
    for _ in range(_MAX_CHUNKS):
        field = SizeField(offset + 4, width, byte_order, offset + 4 + width)
        if field.origin > len(data):
            break
        if data.startswith(chunk_id, offset):
            return field
        size = field.read_size(data)
        offset = field.origin + size + size % alignment
    return None


def _correct_size(data: bytes, field: SizeField) -> bytes:
    """Extend the declared size up to the trailing metadata or the end of `data`."""
    size = field.read_size(data)
    if size >= MIN_PLACEHOLDER_SIZE:  # The decoders read such a file to its end, so remove a trailer.
        return data[: _find_metadata(data, max(field.origin, len(data) - _STREAMED_TRAILER_BYTES))]
    declared_end = field.origin + size
    if len(data) - declared_end < _MIN_UNDECLARED_BYTES or _has_trailing_chunks(data, declared_end, field):
        return data
    end = _find_metadata(data, declared_end)
    if len(data[declared_end:end].rstrip(b"\0")) < _MIN_UNDECLARED_BYTES:
        return data
    size_bytes = (end - field.origin).to_bytes(field.width, field.byte_order)
    # AIFF may store its COMM chunk after the samples, so the metadata stays.
    return data[: field.offset] + size_bytes + data[field.offset + field.width :]


def _find_metadata(data: bytes, offset: int) -> int:
    """The offset of the first metadata from `offset` on, or the end of `data`."""
    id3v1_offset = len(data) - signatures.ID3V1_BYTES
    end = id3v1_offset if id3v1_offset >= offset and data.startswith(b"TAG", id3v1_offset) else len(data)
    return min(end, next(signatures.METADATA.find_offsets(data, offset), end))


def _get_chunk_end(data: bytes, offset: int, field: SizeField) -> int:
    width = 8 if data.startswith(b"data", field.offset - 4) and field.width == 8 else 4  # CAF has 64-bit sizes.
    return offset + 4 + width + int.from_bytes(data[offset + 4 : offset + 4 + width], field.byte_order)


def _has_trailing_chunks(data: bytes, offset: int, field: SizeField) -> bool:
    """Whether a chunk of any type starts at `offset`, and is followed by another one or the end of `data`."""
    offset += data.startswith(b"\0", offset)  # The pad byte of an odd-sized chunk.
    end = _get_chunk_end(data, offset, field)
    if end > len(data) or not _CHUNK_ID.match(data, offset):
        return False
    return len(data) - end < _MIN_UNDECLARED_BYTES or bool(_CHUNK_ID.match(data, end + data.startswith(b"\0", end)))
