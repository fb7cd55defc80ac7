"""State shared by all benchmarks: the options, the model, the voices and the trials."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from app import resources
from app.audio.decoding import decode
from app.engine import DEFAULT_FALSE_ACCEPT_RATE
from app.engine.formats.model_file import load_model
from app.engine.model import Model
from app.engine.scoring.decision import Decision, Thresholds
from app.engine.verification import verify_samples
from benchmarks.speed.baselines.gmm_ubm import GmmUbmBaseline
from benchmarks.speed.speech import Voice, encode_wav, find_voices

BASELINE_COMPONENT_COUNT = 512  # Gaussians in the baselines' UBMs


class Trial(NamedTuple):
    speaker: int  # also the speaker ID in the service
    voice: int  # index of the enrolled voice
    wav: bytes


@dataclass
class BenchmarkContext:
    directory: Path
    corpus: Path
    quick: bool
    kaldi: Path | None
    resemblyzer: str | None
    postgres: str | None  # a URL, or empty to start a temporary server

    def select_size[T](self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @cached_property
    def model(self) -> Model:
        return load_model(resources.read_model("default"))

    @cached_property
    def thresholds(self) -> Thresholds:
        return self.model.get_thresholds(DEFAULT_FALSE_ACCEPT_RATE)

    @cached_property
    def voices(self) -> list[Voice]:
        voices = list(islice(find_voices(self.corpus, self.model), self.select_size(20, 3)))
        if len(voices) < 2:
            raise SystemExit(f"{self.corpus} needs two speakers with 10 s of speech in one session and 25 s in others.")
        return voices

    @cached_property
    def baseline(self) -> GmmUbmBaseline:
        return GmmUbmBaseline(BASELINE_COMPONENT_COUNT, [encode_wav(voice.enrollment_samples) for voice in self.voices])

    def create_trial(self, speaker: int, probe_index: int) -> Trial:
        """Assign voices to speakers round-robin. One trial in ten is a non-target trial, with the next voice."""
        is_nontarget = (speaker + probe_index) % 10 == 9
        probe_voice = self.voices[(speaker + is_nontarget) % len(self.voices)]
        return Trial(speaker, speaker % len(self.voices), probe_voice.probe_wavs[probe_index])

    def verify_trial(self, trial: Trial) -> Decision:
        """Decode and verify in process, without HTTP or a database."""
        return verify_samples(self.model, self.voices[trial.voice].voiceprint, decode(trial.wav), self.thresholds)
