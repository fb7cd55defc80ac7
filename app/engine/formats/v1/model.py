"""The root of a version-1 model file."""

from typing import Literal, Self

from pydantic import Field

from app.engine.formats.container import Schema
from app.engine.formats.v1 import implied
from app.engine.formats.v1.frontend import FrontEndV1
from app.engine.formats.v1.gmm import CompensationV1, EmTrainingV1, MapAdaptationV1, UbmV1, convert_method
from app.engine.formats.v1.scoring import CalibratedRuleV1, MeanRuleV1, SecondOpinionV1, VoteRuleV1, convert_rule
from app.engine.model import Model, SpeakerDigests
from app.engine.scoring.scorer import Scorer


class ScorerV1(Schema):
    front_end: FrontEndV1
    ubms: tuple[UbmV1, ...]
    background: Literal["pooled", "average", "frame_max", "utterance_max"]
    voiceprints: CompensationV1 | MapAdaptationV1 | EmTrainingV1 = Field(discriminator="method")

    @classmethod
    def from_runtime(cls, scorer: Scorer) -> Self:
        return cls(
            front_end=FrontEndV1.from_runtime(scorer.front_end),
            ubms=tuple(map(UbmV1.from_runtime, scorer.ubms)),
            background=scorer.background_method,
            voiceprints=convert_method(scorer.voiceprint_method),
        )

    def to_runtime(self) -> Scorer:
        return Scorer(
            front_end=self.front_end.to_runtime(),
            ubms=tuple(each.to_runtime() for each in self.ubms),
            background_method=self.background,
            voiceprint_method=self.voiceprints.to_runtime(),
            typical_skew=implied.TYPICAL_SKEW,
            typical_shared_fine_structure=implied.TYPICAL_SHARED_FINE_STRUCTURE,
        )


class SpeakerDigestsV1(Schema):
    digests: tuple[str, ...]


class ModelV1(Schema):
    scorer: ScorerV1
    rule: VoteRuleV1 | MeanRuleV1 | CalibratedRuleV1 = Field(discriminator="name")
    trained_on: SpeakerDigestsV1
    calibrated_on: SpeakerDigestsV1
    second_opinion: SecondOpinionV1 | None = None

    @classmethod
    def from_runtime(cls, model: Model) -> Self:
        return cls(
            scorer=ScorerV1.from_runtime(model.scorer),
            rule=convert_rule(model.rule),
            trained_on=SpeakerDigestsV1(digests=model.training_speakers.digests),
            calibrated_on=SpeakerDigestsV1(digests=model.calibration_speakers.digests),
            second_opinion=SecondOpinionV1.from_runtime(model.second_opinion) if model.second_opinion else None,
        )

    def to_runtime(self) -> Model:
        return Model(
            scorer=self.scorer.to_runtime(),
            rule=self.rule.to_runtime(),
            training_speakers=SpeakerDigests(self.trained_on.digests),
            calibration_speakers=SpeakerDigests(self.calibrated_on.digests),
            second_opinion=self.second_opinion.to_runtime() if self.second_opinion else None,
        )
