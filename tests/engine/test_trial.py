"""Fused scores and frame votes, with fixed models and with the shipped one."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.frontend.waveform import Waveform
from app.engine.probe import Probe
from app.engine.timeline import build_timeline
from app.engine.trial import compute_score
from app.engine.verification import verify_probe
from tests.audio.transcoding import example
from tests.engine.neural.support import create_fused_model, create_second_opinion_model


@pytest.fixture(scope="module", params=["encoder", "second opinion", "default"])
def fused_model(request, model, tmp_path_factory):
    if request.param == "second opinion":
        return create_second_opinion_model(tmp_path_factory.mktemp("network") / "net.onnx")
    return create_fused_model() if request.param == "encoder" else model


@pytest.fixture(scope="module")
def voiceprint(fused_model):
    return estimate_voiceprint(fused_model, extract_statistics(fused_model, example("john", "enroll")))


@pytest.mark.parametrize(("voice", "clip"), [("john", "probe-1"), ("cori", "probe-1"), ("ljspeech", "enroll")])
def test_frame_scores_average_to_the_score_and_the_timeline_shows_the_votes(fused_model, voiceprint, voice, clip):
    probe = Probe(fused_model, Waveform(example(voice, clip)))
    trial, timeline = compute_score(probe, voiceprint), build_timeline(probe, voiceprint)
    decision = verify_probe(probe, voiceprint, fused_model.get_thresholds(0.01))
    assert (decision.stage, decision.score) == ("network", trial.score)
    assert trial.frame_margins.mean() == pytest.approx(trial.score, abs=0.01)
    assert (timeline.votes.count(1), timeline.votes.count(-1)) == (decision.votes.accepted, decision.votes.rejected)
    assert [vote != 0 for vote in timeline.votes] == timeline.speech
    assert (decision.votes.sum > 0) == (voice == "john")


def test_frame_scores_fall_after_a_change_of_speaker(fused_model, voiceprint):
    target, nontarget = example("john", "probe-1"), example("cori", "probe-1")
    probe = Probe(fused_model, Waveform(np.concatenate([target / target.std(), nontarget / nontarget.std()])))
    margins = compute_score(probe, voiceprint).frame_margins
    shift_samples = fused_model.scorer.front_end.spectrum_config.frame_shift_samples
    is_target = np.flatnonzero(probe.utterance.speech_mask) * shift_samples < len(target)
    assert margins[is_target].mean() > margins[~is_target].mean() + 1


def test_encoder_adds_its_cosine_to_the_score_and_to_each_frame():
    model = create_fused_model()
    voiceprint = estimate_voiceprint(model, extract_statistics(model, example("john", "enroll")))
    waveform = Waveform(example("john", "probe-1"))
    probe, cohort = Probe(model, waveform), model.fusion.cohort
    fused, gmm = (compute_score(each, voiceprint) for each in (probe, Probe(replace(model, fusion=None), waveform)))
    cosine = cohort.project(voiceprint.embedding) @ cohort.project(probe.embedding.vector)
    assert fused.score == pytest.approx(gmm.score + 10 * (cosine - 0.5), abs=0.002)
    frame_cosines = cohort.compute_frame_cosines(voiceprint.embedding, probe.embedding.frame_vectors)
    assert frame_cosines.mean() == pytest.approx(cosine, abs=1e-4)
    assert np.corrcoef(fused.frame_margins, gmm.frame_margins)[0, 1] < 0.99
