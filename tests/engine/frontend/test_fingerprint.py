from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.audio.decoding import decode
from app.engine import SAMPLE_RATE
from app.engine.frontend.fingerprint import compute_fingerprint, contains_replay
from app.engine.frontend.waveform import Waveform
from tests.audio.transcoding import AMR_FILE, FORMATS, example, transcode
from tests.engine.support import VOICES

CLIPS = {(voice, n): example(voice, f"probe-{n}") for voice, n in product(VOICES, range(1, 6))}
REFERENCES = {name: compute_fingerprint(Waveform(samples)) for name, samples in CLIPS.items()}
JOHN = CLIPS["john", 1]


@pytest.mark.parametrize("name", FORMATS)
def test_replay_is_detected_in_every_format(name):
    assert contains_replay(compute_fingerprint(Waveform(decode(transcode(JOHN, name)))), list(REFERENCES.values()))


def test_replay_is_detected_after_amr_coding():
    assert contains_replay(compute_fingerprint(Waveform(decode(AMR_FILE.read_bytes()))), list(REFERENCES.values()))


@given(st.integers(0, 3 * SAMPLE_RATE), st.sampled_from([1e-4, -1, 3e4]))
def test_any_two_second_segment_is_detected_at_any_gain(start, gain):
    assert contains_replay(
        compute_fingerprint(Waveform(gain * JOHN[start : start + 2 * SAMPLE_RATE])), list(REFERENCES.values())
    )


def test_replay_is_detected_within_other_audio():
    noise = np.random.default_rng(0).normal(0, 0.1, 100 * SAMPLE_RATE).astype(np.float32)
    assert contains_replay(
        compute_fingerprint(Waveform(np.concatenate([noise, JOHN[: 2 * SAMPLE_RATE], CLIPS["cori", 1]]))),
        [REFERENCES["john", 1]],
    )


@pytest.mark.parametrize("name", REFERENCES, ids=str)
def test_distinct_recordings_are_not_replays(name):
    assert not contains_replay(
        REFERENCES[name], [reference for other, reference in REFERENCES.items() if other != name]
    )


@pytest.mark.parametrize("length", [0, 1, 511, 512, 1500, SAMPLE_RATE])
def test_silent_and_very_short_inputs_are_not_replays(length):
    for samples in (np.zeros(length, np.float32), JOHN[: min(length, 1500)]):
        assert not contains_replay(compute_fingerprint(Waveform(samples)), [compute_fingerprint(Waveform(samples))])
        assert not contains_replay(compute_fingerprint(Waveform(samples)), [])
