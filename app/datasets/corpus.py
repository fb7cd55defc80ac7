"""Corpus discovery and decoding. A corpus is a directory of <speaker>/<session>/<clip> or <speaker>/<clip>."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.audio.decoding import decode
from app.datasets import speaker_labels
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.model import normalize_name
from app.errors import InvalidCorpusError, VoxsealError

AUDIO_SUFFIXES = frozenset(
    {".3gp", ".aac", ".aif", ".aiff", ".amr", ".flac", ".m4a", ".mp3", ".mp4", ".ogg", ".opus", ".sph", ".wav", ".webm"}
    | {".ac3", ".aifc", ".au", ".caf", ".dss", ".mka", ".oga", ".qcp", ".spx", ".voc", ".w64", ".wma", ".wv"}
)
MAX_SESSION_SECONDS = 180  # longer sessions are truncated; the remainder adds little
MAX_CLIP_SECONDS = 3600  # bounds memory, since a clip is decoded in full

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RecordingSession:
    """The clips of one speaker that were recorded on one occasion, over one channel."""

    corpus: Path
    speaker: str
    name: str  # <speaker>/<session>
    labels: Mapping[str, str]  # the speaker's labels, by column name
    clips: list[Path]

    @property
    def size_bytes(self) -> int:
        return sum(clip.stat().st_size for clip in self.clips if clip.exists())


def find_sessions(corpora: Sequence[Path]) -> list[RecordingSession]:
    """List the sessions of `corpora` without decoding them.

    The directory name identifies a speaker across corpora. Duplicate corpora are ignored.
    """
    subsets = [subset for corpus in corpora for subset in speaker_labels.list_librispeech_subsets(corpus) or [corpus]]
    corpora = list({corpus.resolve(): corpus for corpus in subsets}.values())
    labels = {speaker: row for corpus in corpora for speaker, row in speaker_labels.read_labels(corpus).items()}
    sessions = [
        RecordingSession(corpus, speaker, f"{speaker}/{name}", labels.get(normalize_name(speaker), {}), clips)
        for corpus in corpora
        for (speaker, name), clips in _group_clips_by_session(corpus).items()
    ]
    if labels and (unlabeled := sorted({session.speaker for session in sessions if not session.labels})):
        logger.warning(
            "%s has no row for %d of the speakers, such as %r.", speaker_labels.FILE_NAME, len(unlabeled), unlabeled[0]
        )
    return sessions


def decode_clips(clips: Sequence[Path], *, single_party: bool = True) -> FloatArray:
    """Decode and concatenate `clips` to (samples,) float32, up to MAX_SESSION_SECONDS. Logs and skips bad clips."""
    parts, remaining = [np.zeros(0, np.float32)], MAX_SESSION_SECONDS * SAMPLE_RATE
    for clip in clips:
        try:
            parts.append(decode(clip.read_bytes(), max_seconds=MAX_CLIP_SECONDS, single_party=single_party)[:remaining])
        except (VoxsealError, OSError) as error:
            logger.warning("Skipping %s: %s", clip, str(error).partition(". ")[0])  # the rest applies only to uploads
            continue
        if not (remaining := remaining - len(parts[-1])):
            break
    return np.concatenate(parts)


def load_waveforms(directory: Path | None) -> list[FloatArray]:
    """Decode every non-silent noise recording or impulse response under `directory`, in path order."""
    if directory is None:
        return []
    decoded = (decode_clips([clip], single_party=False) for clip in filter_audio_paths(directory.rglob("*")))
    if not (waveforms := [samples for samples in decoded if samples.any()]):
        raise InvalidCorpusError(f"{directory} contains no decodable audio files.")
    return waveforms


def list_input_files(directories: Iterable[Path]) -> Iterator[Path]:
    """Yield every audio and label file that loading `directories` may read."""
    for directory in directories:
        # rglob does not follow directory symlinks, and a speaker's directory may be one.
        nested = (path for child in directory.glob("*/") for path in child.rglob("*"))
        clips = filter_audio_paths([*directory.glob("*"), *nested])
        yield from filter(Path.is_file, [*speaker_labels.list_label_paths(directory), *clips])


def filter_audio_paths(paths: Iterable[Path]) -> list[Path]:
    """Return the non-hidden `paths` that have an audio suffix, sorted."""
    return sorted(path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith("."))


def _group_clips_by_session(corpus: Path) -> dict[tuple[str, ...], list[Path]]:
    """Map (speaker, session) to clips. A clip directly in a speaker's directory is its own session."""
    groups: dict[tuple[str, ...], list[Path]] = {}
    for speaker_directory in sorted(corpus.glob("[!.]*/")):
        for clip in filter_audio_paths(speaker_directory.rglob("*")):
            groups.setdefault(clip.relative_to(corpus).parts[:2], []).append(clip)
    if not groups:
        raise InvalidCorpusError(
            f"{corpus} contains no recordings. Expected the layout <speaker>/<recording>/<clip> or <speaker>/<clip>."
        )
    return groups
