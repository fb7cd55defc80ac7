"""Reading by libsndfile: WAV, AIFF, SPHERE and headerless audio. It is the fast path."""

import re
from collections.abc import Iterator

import numpy as np
from soundfile import SoundFile, SoundFileError

from app.audio.blocks import BLOCK_SAMPLES, Block
from app.audio.limits import check_layout
from app.audio.upload import MIN_PLACEHOLDER_SIZE, TRUNCATED_MESSAGE, UploadBuffer
from app.errors import AudioUndecodableError

# libsndfile opens more than these, but silently drops the end of some, such as a VBR MP3 without a Xing header.
_TRUSTED_FORMATS = {"WAV", "WAVEX", "RF64", "AIFF", "NIST"}

_DECLARED_SIZE = re.compile(r"^ *(?:data|SSND|Data [Ss]ize) +: (\d+)", re.MULTILINE)
_SPHERE_FRAMES = re.compile(rb"\nsample_count -i (\d+)")


def open_file(data: bytes) -> SoundFile | None:
    """Open `data`, or return None if FFmpeg must decode it."""
    try:
        file = SoundFile(UploadBuffer(data))
    except SoundFileError:
        return None
    if _is_truncated(file, data):
        file.close()
        raise AudioUndecodableError(TRUNCATED_MESSAGE)
    # A WAV whose size field is 0 has no frames here, but FFmpeg reads it to the end.
    if file.format in _TRUSTED_FORMATS and file.frames and not file.subtype.startswith("MPEG"):
        return file
    file.close()
    return None


def open_raw(data: bytes, subtype: str, rate: int) -> SoundFile:
    return SoundFile(UploadBuffer(data), samplerate=rate, channels=1, subtype=subtype, endian="LITTLE", format="RAW")


def read_blocks(file: SoundFile) -> Iterator[Block]:
    """Read the file to its end, and close it."""
    with file:
        check_layout(file.samplerate, file.channels)
        step = BLOCK_SAMPLES // file.channels
        for start in range(0, file.frames, step):
            frames = min(step, file.frames - start)
            try:
                if file.subtype == "PCM_16":  # One read call, where converting in libsndfile takes one per 8 KB.
                    samples = file.read(frames, "int16", always_2d=True).T.astype(np.float32, order="C")
                    samples *= 2.0**-15
                else:
                    samples = np.ascontiguousarray(file.read(frames, "float32", always_2d=True).T)
            except SoundFileError as error:
                raise AudioUndecodableError("The audio file is damaged. Export or record it again.") from error
            if not samples.size:
                return
            yield Block(samples, file.samplerate)


def _is_truncated(file: SoundFile, data: bytes) -> bool:
    """libsndfile reports no error for a truncated file. Only its log, or a SPHERE header, shows it."""
    if file.format == "NIST":
        return any(int(frames) > file.frames for frames in _SPHERE_FRAMES.findall(data, 0, 1024))
    # Compared with the whole upload, since some writers count the header in.
    return any(len(data) < int(size) < MIN_PLACEHOLDER_SIZE for size in _DECLARED_SIZE.findall(file.extra_info))
