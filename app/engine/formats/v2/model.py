"""The root of a version-2 model file."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from app.engine.formats.container import Schema
from app.engine.formats.v1.gmm import CompensationV1, EmTrainingV1, MapAdaptationV1, UbmV1, convert_method
from app.engine.formats.v1.model import SpeakerDigestsV1
from app.engine.formats.v1.scoring import CalibratedRuleV1, MeanRuleV1, VoteRuleV1, convert_rule
from app.engine.formats.v2.frontend import FrontEndV2
from app.engine.formats.v2.fusion import FusionV2
from app.engine.gmm.compensation import ChannelCompensation
from app.engine.model import Model, SpeakerDigests
from app.engine.scoring.scorer import Scorer


class FactorSettingsV2(Schema):
    channel_group_starts: tuple[int, ...]
    speaker_factor_weight: float


class ScorerV2(Schema):
    front_end: FrontEndV2
    ubms: tuple[UbmV1, ...]
    background: Literal["pooled", "average", "frame_max", "utterance_max"]
    voiceprints: CompensationV1 | MapAdaptationV1 | EmTrainingV1 = Field(discriminator="method")
    factor_settings: FactorSettingsV2 | None  # of channel compensation
    typical_skew: float
    typical_shared_fine_structure: float

    @classmethod
    def from_runtime(cls, scorer: Scorer) -> Self:
        method = scorer.voiceprint_method
        return cls(
            front_end=FrontEndV2.from_runtime(scorer.front_end),
            ubms=tuple(map(UbmV1.from_runtime, scorer.ubms)),
            background=scorer.background_method,
            voiceprints=convert_method(method),
            factor_settings=FactorSettingsV2.from_attributes(method)
            if isinstance(method, ChannelCompensation)
            else None,
            typical_skew=scorer.typical_skew,
            typical_shared_fine_structure=scorer.typical_shared_fine_structure,
        )

    def to_runtime(self) -> Scorer:
        method = self.voiceprints.to_runtime()
        if isinstance(method, ChannelCompensation):
            if self.factor_settings is None:
                raise ValueError("channel compensation needs factor_settings")
            method = replace(method, **dict(self.factor_settings))
        return Scorer(
            front_end=self.front_end.to_runtime(),
            ubms=tuple(each.to_runtime() for each in self.ubms),
            background_method=self.background,
            voiceprint_method=method,
            typical_skew=self.typical_skew,
            typical_shared_fine_structure=self.typical_shared_fine_structure,
        )


class ModelV2(Schema):
    scorer: ScorerV2
    rule: VoteRuleV1 | MeanRuleV1 | CalibratedRuleV1 = Field(discriminator="name")
    fusion: FusionV2 | None
    training_speakers: SpeakerDigestsV1
    calibration_speakers: SpeakerDigestsV1

    @model_validator(mode="after")
    def _require_calibrated_rule(self) -> Self:
        if self.fusion and self.rule.name != "calibrated":
            raise ValueError(f"fusion needs the calibrated rule, not {self.rule.name!r}")
        return self

    @classmethod
    def from_runtime(cls, model: Model) -> Self:
        return cls(
            scorer=ScorerV2.from_runtime(model.scorer),
            rule=convert_rule(model.rule),
            fusion=FusionV2.from_runtime(model.fusion) if model.fusion else None,
            training_speakers=SpeakerDigestsV1.from_attributes(model.training_speakers),
            calibration_speakers=SpeakerDigestsV1.from_attributes(model.calibration_speakers),
        )

    def to_runtime(self) -> Model:
        return Model(
            scorer=self.scorer.to_runtime(),
            rule=self.rule.to_runtime(),
            training_speakers=SpeakerDigests(self.training_speakers.digests),
            calibration_speakers=SpeakerDigests(self.calibration_speakers.digests),
            fusion=self.fusion.to_runtime() if self.fusion else None,
        )
