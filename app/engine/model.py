"""A model: the immutable bundle of everything that was trained."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from app.engine.arrays import FloatArray
from app.engine.frontend.pipeline import Utterance
from app.engine.neural.embedding import Embedding, Encoder, compute_embedding, create_empty_embedding
from app.engine.neural.frame_encoder import FrameEncoder
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.fusion import EncoderFusion, NetworkReference
from app.engine.scoring.rules import Rule
from app.engine.scoring.scorer import Scorer


@dataclass(frozen=True)
class SpeakerDigests:
    """A set of speakers, stored as hashes so that the model file does not list their names."""

    digests: tuple[str, ...]

    @classmethod
    def from_names(cls, names: Iterable[str]) -> Self:
        return cls(tuple(sorted({_hash_name(name) for name in names})))

    def __or__(self, other: Self) -> Self:
        return type(self)(tuple(sorted({*self.digests, *other.digests})))

    def find_known(self, names: Iterable[str]) -> set[str]:
        """Return the `names` that are in this set."""
        digests = set(self.digests)
        return {name for name in names if _hash_name(name) in digests}


@dataclass(frozen=True, eq=False)
class Model:
    scorer: Scorer
    rule: Rule
    training_speakers: SpeakerDigests
    calibration_speakers: SpeakerDigests
    fusion: EncoderFusion | None = None  # if set, the rule's thresholds apply to the fused score
    attached_encoder: Encoder | None = field(default=None, compare=False)  # runs `second_opinion`; never stored

    @property
    def second_opinion(self) -> NetworkReference | None:
        """The network that takes the place of the model's own encoder, if any."""
        return self.fusion.network if self.fusion and isinstance(self.fusion.network, NetworkReference) else None

    def get_thresholds(self, false_accept_rate: float) -> Thresholds:
        return self.rule.get_thresholds(false_accept_rate)

    def get_encoder(self) -> Encoder | None:
        if self.fusion and isinstance(self.fusion.network, FrameEncoder):
            return self.fusion.network
        assert self.attached_encoder or not self.fusion, "attach_network was not called for this model"
        return self.attached_encoder

    def compute_embedding(self, samples: FloatArray, utterance: Utterance, *, is_enrollment: bool) -> Embedding:
        """Return an empty embedding if the model has no encoder."""
        if not self.fusion or not (encoder := self.get_encoder()):
            return Embedding(create_empty_embedding(), create_empty_embedding())
        chunking = self.fusion.enrollment_chunking if is_enrollment else self.fusion.probe_chunking
        return compute_embedding(encoder, samples, utterance, self.scorer.front_end.spectrum_config, chunking)


def normalize_name(name: str) -> str:
    """Apply case folding and Unicode NFC."""
    return unicodedata.normalize("NFC", name.casefold())


def _hash_name(name: str) -> str:
    return hashlib.sha256(normalize_name(name).encode(errors="replace")).hexdigest()[:10]
