"""The scoring rules and the second opinion of a version-1 model."""

from typing import Literal, Self

from app.engine.formats.container import Schema, StoredArray
from app.engine.formats.v1 import implied
from app.engine.formats.v1.frontend import NetworkV1
from app.engine.scoring.calibration import Calibrator
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.normalization import Cohort
from app.engine.scoring.rules import CalibratedRule, MeanRule, OperatingPoints, Rule, VoteRule
from app.engine.scoring.second_opinion import NetworkReference, SecondOpinion


class CalibratorV1(Schema):
    lowest: StoredArray
    highest: StoredArray
    spreads: StoredArray
    network: NetworkV1
    scale: float
    shift: float

    @classmethod
    def from_runtime(cls, calibrator: Calibrator) -> Self:
        return cls(
            lowest=calibrator.side_info_min,
            highest=calibrator.side_info_max,
            spreads=calibrator.score_deviations,
            network=NetworkV1.from_runtime(calibrator.network),
            scale=calibrator.scale,
            shift=calibrator.shift,
        )

    def to_runtime(self) -> Calibrator:
        return Calibrator(
            side_info_min=self.lowest,
            side_info_max=self.highest,
            score_deviations=self.spreads,
            network=self.network.to_runtime(),
            scale=self.scale,
            shift=self.shift,
        )


class OperatingPointsV1(Schema):
    false_accept_rates: StoredArray
    accept_thresholds: StoredArray
    reject_threshold: float
    false_claims: int

    @classmethod
    def from_runtime(cls, points: OperatingPoints) -> Self:
        return cls(
            false_accept_rates=points.false_accept_rates,
            accept_thresholds=points.accept_thresholds,
            reject_threshold=points.reject_threshold,
            false_claims=points.nontarget_count,
        )

    def to_runtime(self) -> OperatingPoints:
        return OperatingPoints(
            false_accept_rates=self.false_accept_rates,
            accept_thresholds=self.accept_thresholds,
            reject_threshold=self.reject_threshold,
            nontarget_count=self.false_claims,
        )


class VoteRuleV1(Schema):
    frame_threshold: float
    name: Literal["vote"]

    def to_runtime(self) -> VoteRule:
        return VoteRule(self.frame_threshold)


class MeanRuleV1(Schema):
    frame_threshold: float
    points: OperatingPointsV1
    name: Literal["mean"]

    def to_runtime(self) -> MeanRule:
        return MeanRule(self.frame_threshold, self.points.to_runtime())


class CalibratedRuleV1(Schema):
    frame_threshold: float
    points: OperatingPointsV1
    calibrator: CalibratorV1
    name: Literal["calibrated"]

    def to_runtime(self) -> CalibratedRule:
        return CalibratedRule(self.frame_threshold, self.points.to_runtime(), self.calibrator.to_runtime())


def convert_rule(rule: Rule) -> VoteRuleV1 | MeanRuleV1 | CalibratedRuleV1:
    if isinstance(rule, VoteRule):
        return VoteRuleV1(frame_threshold=rule.frame_threshold, name="vote")
    points = OperatingPointsV1.from_runtime(rule.operating_points)
    if isinstance(rule, MeanRule):
        return MeanRuleV1(frame_threshold=rule.frame_threshold, points=points, name="mean")
    calibrator = CalibratorV1.from_runtime(rule.calibrator)
    return CalibratedRuleV1(
        frame_threshold=rule.frame_threshold, points=points, calibrator=calibrator, name="calibrated"
    )


class NetworkReferenceV1(Schema):
    sha256: str
    source: str


class ThresholdsV1(Schema):
    accept: float
    reject: float


class CohortV1(Schema):
    center: StoredArray
    blends: StoredArray


class SecondOpinionV1(Schema):
    network: NetworkReferenceV1
    plainness: NetworkV1
    alone: ThresholdsV1
    cohort: CohortV1
    fusion: CalibratorV1
    fused_context: list[int]
    lead: float

    @classmethod
    def from_runtime(cls, opinion: SecondOpinion) -> Self:
        return cls(
            network=NetworkReferenceV1(sha256=opinion.network.sha256, source=opinion.network.source),
            plainness=NetworkV1.from_runtime(opinion.clean_detector),
            alone=ThresholdsV1(accept=opinion.gmm_thresholds.accept, reject=opinion.gmm_thresholds.reject),
            cohort=CohortV1(center=opinion.cohort.mean, blends=opinion.cohort.centroids),
            fusion=CalibratorV1.from_runtime(opinion.fusion),
            fused_context=opinion.fusion_rows,
            lead=opinion.accept_margin,
        )

    def to_runtime(self) -> SecondOpinion:
        return SecondOpinion(
            network=NetworkReference(sha256=self.network.sha256, source=self.network.source),
            clean_detector=self.plainness.to_runtime(),
            gmm_thresholds=Thresholds(accept=self.alone.accept, reject=self.alone.reject),
            cohort=Cohort(mean=self.cohort.center, centroids=self.cohort.blends, top_count=implied.COHORT_TOP_COUNT),
            fusion=self.fusion.to_runtime(),
            fusion_rows=self.fused_context,
            accept_margin=self.lead,
            probe_chunking=implied.PROBE_CHUNKING,
            enrollment_chunking=implied.ENROLLMENT_CHUNKING,
        )
