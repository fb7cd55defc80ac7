"""Verification: from a probe and a voiceprint to a decision."""

import math
from dataclasses import replace

import numpy as np

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.frontend.waveform import Waveform
from app.engine.model import Model
from app.engine.probe import Probe
from app.engine.scoring.decision import Decision, Reason, Stage, Thresholds, Verdict
from app.engine.scoring.rules import count_votes
from app.engine.scoring.scorer import Evidence
from app.engine.scoring.voiceprint import Voiceprint


def verify_samples(model: Model, voiceprint: Voiceprint, samples: FloatArray, thresholds: Thresholds) -> Decision:
    return verify_probe(Probe(model, Waveform(samples)), voiceprint, thresholds)


def verify_probe(probe: Probe, voiceprint: Voiceprint, thresholds: Thresholds) -> Decision:
    if probe.quality_error:
        return create_unscored_decision(probe, *probe.quality_error)
    model, utterance = probe.model, probe.utterance
    evidence = model.scorer.compute_evidence(voiceprint, probe.analysis)
    score, stage = compute_score(probe, voiceprint, evidence, thresholds)
    votes = count_votes(evidence.frame_llrs, model.rule.frame_threshold)
    mean_llr = round(float(evidence.frame_llrs.mean()), 3)
    verdict, reason, detail = decide_verdict(score, thresholds)
    return Decision(verdict, reason, detail, utterance.speech_seconds, utterance.quality, score, stage, votes, mean_llr)


def compute_score(
    probe: Probe, voiceprint: Voiceprint, evidence: Evidence, thresholds: Thresholds
) -> tuple[float, Stage]:
    """Return the final score, and the stage of the cascade that produced it."""
    gmm_score, side_info = round(probe.model.rule.compute_score(evidence), 3), evidence.side_info[:, None]
    if (opinion := probe.model.second_opinion) is None or opinion.can_skip_network(gmm_score, side_info, thresholds):
        return gmm_score, Stage.GMM
    cohort_scores = opinion.cohort.compute_scores(np.array([[voiceprint.embedding], [probe.embedding]]))
    return round(opinion.fuse_scores(np.array([gmm_score]), cohort_scores, side_info).item(), 3), Stage.NETWORK


def decide_verdict(score: float, thresholds: Thresholds) -> tuple[Verdict, Reason, str | None]:
    """A NaN `score` is undecided."""
    if score >= thresholds.accept:
        return Verdict.ACCEPT, Reason.MATCH, None
    if score < thresholds.reject:
        return Verdict.REJECT, Reason.MISMATCH, None
    return Verdict.UNDECIDED, Reason.INCONCLUSIVE, "The voice is not clear enough. Speak for longer, in a quiet place."


def create_unscored_decision(probe: Probe, reason: Reason, detail: str) -> Decision:
    return Decision(Verdict.UNDECIDED, reason, detail, probe.utterance.speech_seconds, probe.utterance.quality)


def override_verdict(decision: Decision, reason: Reason, detail: str) -> Decision:
    """Make `decision` undecided, and keep its score."""
    return replace(decision, verdict=Verdict.UNDECIDED, reason=reason, detail=detail)


def mark_replayed(decision: Decision) -> Decision:
    """Make `decision` undecided, and drop its score."""
    detail = "Some of this audio has been submitted before. Make a new recording, with no recorded prompt in it."
    return Decision(Verdict.UNDECIDED, Reason.REPLAYED_AUDIO, detail, decision.speech_seconds, decision.quality)


def has_other_speaker(model: Model, voiceprint: Voiceprint, samples: FloatArray) -> bool:
    """Whether any probe-sized segment of `samples` is rejected against `voiceprint`."""
    thresholds, max_seconds = model.get_thresholds(1), model.scorer.front_end.probe_limits.max_speech_seconds
    segments = np.array_split(samples, math.ceil(len(samples) / SAMPLE_RATE / max_seconds) if max_seconds else 1)
    return any(verify_samples(model, voiceprint, segment, thresholds).verdict is Verdict.REJECT for segment in segments)
