"""Resolution of the clip names in a trial list to the files of a corpus."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from app.datasets.corpus import AUDIO_SUFFIXES, list_input_files
from app.engine.model import normalize_name


class ClipIndex:
    def __init__(self, corpus: Path) -> None:
        self.corpus = corpus

    def find_clips(self, name: str) -> set[Path]:
        """`name` is a path relative to the corpus, or an utterance id. An exact match overrides case and suffix."""
        path = PurePosixPath(name.replace("\\", "/"))
        clips = self._clips_by_key.get(_make_key(path), set())
        exact = self.corpus / path
        return {exact} if exact in clips or (not clips and exact.is_file()) else clips

    @cached_property
    def _clips_by_key(self) -> dict[str, set[Path]]:
        """Kaldi's utterance ids are the path with hyphens (VoxCeleb) or the file's stem (LibriSpeech)."""
        index = defaultdict(set)
        for clip in list_input_files([self.corpus]):
            if clip.suffix.lower() in AUDIO_SUFFIXES:
                key = _make_key(PurePosixPath(*clip.relative_to(self.corpus).parts))
                for alias in (key, key.replace("/", "-"), key.rpartition("/")[2]):
                    index[alias].add(clip)
        return index


def _make_key(path: PurePosixPath) -> str:
    return normalize_name(str(path.with_suffix("") if path.suffix.lower() in AUDIO_SUFFIXES else path))
