"""The GMM-UBM system: estimates voiceprints, and computes the evidence for a trial of a voiceprint and a probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.frontend.acoustics import SIDE_INFO_SIZE, AcousticConditions
from app.engine.frontend.pipeline import FrontEnd, Utterance
from app.engine.gmm.compensation import CHANNEL_GROUP_STARTS, ChannelCompensation, SupervectorFactors
from app.engine.gmm.em import EmTraining, ShuffledFrames
from app.engine.gmm.map_adaptation import MapAdaptation
from app.engine.gmm.statistics import SufficientStatistics
from app.engine.gmm.supervector import Supervector
from app.engine.gmm.ubm import Alignment, BackgroundMethod, Ubm, combine_submodels
from app.engine.scoring.voiceprint import Voiceprint

type SideInfoLabel = Literal["length", "channel", "channel_factors", "voice"]


@dataclass(frozen=True, eq=False)
class ProbeAnalysis:
    """Everything about a probe that does not depend on the voiceprint."""

    alignments: list[Alignment]  # one for each subband
    background_log_likelihoods: FloatArray  # (T,)
    acoustics: AcousticConditions
    factors: SupervectorFactors | None  # only with channel compensation


@dataclass(frozen=True, eq=False)
class Evidence:
    frame_llrs: FloatArray  # (T,) log-likelihood ratios: log p(frame | speaker) - log p(frame | background)
    raw_scores: FloatArray  # (E,): the mean and median of those come first; higher always favors a target trial
    side_info: FloatArray  # (C,): the conditions of both recordings, and the overlap of their channels


@dataclass(frozen=True, eq=False)
class Scorer:
    front_end: FrontEnd
    ubms: tuple[Ubm, ...]  # one for each subband
    background_method: BackgroundMethod
    voiceprint_method: ChannelCompensation | MapAdaptation | EmTraining
    typical_skew: float = 0.15  # the mean less the median of the frame LLRs; any excess is penalized
    typical_shared_fine_structure: float = 6.0  # of two clean recordings of one speaker; any excess is penalized

    def accumulate_statistics(self, utterance: Utterance) -> tuple[SufficientStatistics | ShuffledFrames, ...]:
        """Return each subband's input to `estimate_voiceprint`. It is additive over utterances."""
        pairs = zip(self.ubms, utterance.features, strict=True)
        return tuple(self.voiceprint_method.accumulate_statistics(ubm.pooled, frames) for ubm, frames in pairs)

    def estimate_voiceprint(self, statistics: Sequence[Any], acoustics: AcousticConditions) -> Voiceprint:
        if isinstance(method := self.voiceprint_method, ChannelCompensation):
            compensated, factors = method.compensate_enrollment(self._build_supervector(statistics, method))
            return Voiceprint(compensated.to_adapted_means(self.ubms), acoustics, factors)
        pairs = zip(self.ubms, statistics, strict=True)
        return Voiceprint(tuple(method.estimate_speaker_gmm(ubm.pooled, subband) for ubm, subband in pairs), acoustics)

    def analyze_probe(self, utterance: Utterance) -> ProbeAnalysis:
        alignments = [ubm.align_frames(frames) for ubm, frames in zip(self.ubms, utterance.features, strict=True)]
        backgrounds = np.array([combine_submodels(each.log_likelihoods, self.background_method) for each in alignments])
        factors = None
        if isinstance(method := self.voiceprint_method, ChannelCompensation):
            factors = method.extract_factors(self._build_supervector([each.statistics for each in alignments], method))
        return ProbeAnalysis(alignments, self.front_end.subband_weights @ backgrounds, utterance.acoustics, factors)

    def compute_evidence(self, voiceprint: Voiceprint, probe: ProbeAnalysis) -> Evidence:
        log_likelihoods = [
            ubm.compute_speaker_log_likelihoods(gmm, alignment)
            for ubm, gmm, alignment in zip(self.ubms, voiceprint.gmms, probe.alignments, strict=True)
        ]
        frame_llrs = self.front_end.subband_weights @ np.array(log_likelihoods) - probe.background_log_likelihoods
        mean, median = float(frame_llrs.mean()), float(compute_lower_median(frame_llrs))
        # Skewed LLRs indicate a shared non-speech sound, and shared fine structure a shared device. Neither may raise
        # the score, so they are negated raw scores, whose calibration weights are positive, and not side information.
        skew_penalty = max(0, mean - median - self.typical_skew)
        device_penalty = voiceprint.acoustics.compute_shared_fine_structure(
            probe.acoustics, self.typical_shared_fine_structure
        )
        raw_scores = [mean, median, -skew_penalty, -device_penalty]
        side_info = [voiceprint.acoustics.side_info, probe.acoustics.side_info]
        if isinstance(method := self.voiceprint_method, ChannelCompensation):
            assert voiceprint.factors and probe.factors, "the voiceprint or the probe belongs to another model"
            raw_scores.extend(voiceprint.factors.compute_similarities(probe.factors))
            overlap = method.compute_channel_overlap(voiceprint.factors, probe.factors)
            side_info += [voiceprint.factors.atypicality, probe.factors.atypicality, overlap]
        return Evidence(frame_llrs, np.array(raw_scores, np.float32), np.concatenate(side_info, dtype=np.float32))

    def _build_supervector(
        self, statistics: Sequence[SufficientStatistics], method: ChannelCompensation
    ) -> Supervector:
        weights = self.front_end.subband_weights
        return Supervector.from_statistics(self.ubms, weights, statistics, method.relevance_factor)


def label_side_info(size: int) -> list[SideInfoLabel]:
    """Return what each element of an `Evidence.side_info` of length `size` describes."""

    def repeat_label(label: SideInfoLabel, count: int) -> list[SideInfoLabel]:
        return [label] * count

    conditions = 2 * (repeat_label("length", 1) + repeat_label("channel", SIDE_INFO_SIZE - 1))
    if size == len(conditions):
        return conditions
    factors = repeat_label("channel_factors", len(CHANNEL_GROUP_STARTS))
    overlap: list[SideInfoLabel] = [*factors, "voice", *repeat_label("channel", len(factors)), "voice"]
    atypicality = repeat_label("voice", (size - len(conditions) - len(overlap)) // 2 - len(factors)) + factors
    return conditions + 2 * atypicality + overlap


def compute_lower_median(frame_llrs: FloatArray) -> FloatArray:
    """Reduce the last axis. The result is the highest frame threshold at which the votes have a positive sum."""
    middle = (frame_llrs.shape[-1] - 1) // 2
    return np.partition(frame_llrs, middle)[..., middle]
