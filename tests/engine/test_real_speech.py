"""The shipped model on real recordings. These guard against breakage; docs/accuracy.md has the figures.

VOXSEAL_TEST_SPEECH names a corpus of <speaker>/<recording>/<clip>, or a directory with one called `dev`.
VOXSEAL_TEST_NOISE names a directory of recordings without speech.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soxr
from scipy import signal

from app.audio.decoding import decode
from app.datasets import synthesis
from app.datasets.effects import change_speed, transcode
from app.engine import SAMPLE_RATE
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.frontend.waveform import Waveform
from app.engine.probe import Probe
from app.engine.verification import verify_probe
from app.errors import NoSpeechError, PoorAudioError

SPEAKER_COUNT = 20


def get_directory(variable):
    return Path(os.environ[variable]) if variable in os.environ else pytest.skip(f"{variable} is not set")


@cache
def load_sessions():
    """Half a minute from each of two recordings of each speaker."""
    corpus = get_directory("VOXSEAL_TEST_SPEECH")
    corpus = corpus / "dev" if (corpus / "dev").is_dir() else corpus
    pairs = [pair for speaker in sorted(corpus.glob("*/")) if len(pair := sorted(speaker.glob("*/"))[:2]) == 2]
    return [
        [
            np.concatenate([decode(clip.read_bytes()) for clip in sorted(each.iterdir())[:8]])[: 30 * SAMPLE_RATE]
            for each in pair
        ]
        for pair in pairs[:SPEAKER_COUNT]
    ]


def run_trials(model, channel):
    """Return the verdicts of target and of non-target trials. A failure to enroll counts as undecided."""
    clips = [channel(second[10 * SAMPLE_RATE : 17 * SAMPLE_RATE]) for _, second in load_sessions()]
    probes = [Probe(model, Waveform(clip)) for clip in clips]
    table = np.full((len(probes), len(probes)), "undecided")
    for row, (first, _) in enumerate(load_sessions()):
        with suppress(NoSpeechError, PoorAudioError):
            voiceprint = estimate_voiceprint(model, extract_statistics(model, channel(first)))
            table[row] = [verify_probe(probe, voiceprint, model.get_thresholds(0.002)).verdict for probe in probes]
    assert np.mean(table == "reject") > 0.05, "almost no trial was scored"
    return table.diagonal(), table[~np.eye(len(table), dtype=bool)]


def test_targets_are_accepted_and_nontargets_are_rejected(model):
    target, nontarget = run_trials(model, lambda samples: samples)
    assert np.mean(target == "accept") >= 0.6
    assert np.mean(nontarget == "reject") >= 0.7
    assert np.mean(nontarget == "accept") <= 0.005


@pytest.mark.parametrize("seed", range(3))
def test_false_accept_rate_is_bounded_in_a_shared_room(model, seed):
    rng = np.random.default_rng(seed)
    room, background = synthesis.synthesize_impulse_response(rng), synthesis.synthesize_music(rng, 7 * SAMPLE_RATE)

    def simulate_room(samples):
        reverberant = signal.fftconvolve(samples, room)[: len(samples)]
        return reverberant + np.resize(background, len(reverberant)) * 0.15 * reverberant.std() / background.std()

    _, nontarget = run_trials(model, simulate_room)
    assert np.mean(nontarget == "accept") <= 0.01


@pytest.mark.parametrize(
    "device",
    [
        lambda samples: soxr.resample(soxr.resample(samples, SAMPLE_RATE, 14_000), 14_000, SAMPLE_RATE),
        lambda samples: soxr.resample(soxr.resample(samples, SAMPLE_RATE, 11_025), 11_025, SAMPLE_RATE),
        lambda samples: signal.sosfilt(signal.butter(8, 500, "highpass", fs=SAMPLE_RATE, output="sos"), samples),
        lambda samples: transcode(
            samples, SAMPLE_RATE, "MP3", "MPEG_LAYER_III", compression_level=0.9, bitrate_mode="CONSTANT"
        ),
        lambda samples: change_speed(samples, 1.3),
    ],
    ids=["wideband telephone", "11 kHz", "small loudspeaker", "thin MP3", "high voices"],
)
def test_false_accept_rate_is_bounded_on_a_shared_device(model, device):
    _, nontarget = run_trials(model, lambda samples: device(samples).astype(np.float32))
    assert np.mean(nontarget == "accept") <= 0.01


def test_recorded_noise_and_music_are_neither_scored_nor_enrolled(model, run_trial):
    clips = sorted(get_directory("VOXSEAL_TEST_NOISE").iterdir())
    assert clips
    for clip in clips:
        samples = np.resize(decode(clip.read_bytes()), 30 * SAMPLE_RATE)
        assert run_trial("john", samples).score is None, clip.name
        with pytest.raises(NoSpeechError):
            extract_statistics(model, samples)
