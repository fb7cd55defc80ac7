from pathlib import Path

import pytest

from app.errors import InvalidCorpusError
from app.training.folds import MAX_SPEAKERS_HELD_FROM_ENCODER, find_calibration_speakers, split_speakers
from app.training.recordings import Recording


def make_recordings(speaker_count, multi_session_count):
    """The speakers with the lowest indices have two sessions. Sexes alternate."""
    indices = [*range(speaker_count), *range(multi_session_count)]
    return [Recording("corpus", str(index), {"sex": "fm"[index % 2]}, None, 30) for index in indices]


def test_folds_are_disjoint_and_cover_all_multi_session_speakers():
    first, second = split_speakers(make_recordings(30, 6), (), trains_encoder=False)
    assert not first & second
    assert first | second > set("012345")
    assert len(first | second) == 6 + 24 // 3


@pytest.mark.parametrize(
    ("speaker_count", "multi_session_count", "expected_count"),
    [(40, 8, 8), (40, 40, 20), (1000, 800, MAX_SPEAKERS_HELD_FROM_ENCODER)],
)
def test_encoder_keeps_at_least_half_of_the_speakers(speaker_count, multi_session_count, expected_count):
    first, second = split_speakers(make_recordings(speaker_count, multi_session_count), (), trains_encoder=True)
    assert not first & second
    for fold in first, second:
        assert len(fold) == expected_count // 2
        assert max(map(int, fold)) < multi_session_count
        assert sum(int(speaker) % 2 for speaker in fold) == len(fold) // 2


@pytest.mark.parametrize("trains_encoder", [False, True])
def test_calibration_speakers_make_up_the_folds(trains_encoder):
    speakers = {"1", "2", "28", "29"}
    first, second = split_speakers(make_recordings(30, 6), speakers, trains_encoder=trains_encoder)
    assert (first | second, len(first), len(second)) == (speakers, 2, 2)


@pytest.mark.parametrize(
    ("calibration_count", "cause"), [(0, "at least 16 speakers.* There are 12"), (11, "not in a --calibration corpus")]
)
def test_too_few_speakers_for_an_encoder_are_rejected(calibration_count, cause):
    with pytest.raises(InvalidCorpusError, match=cause):
        split_speakers(make_recordings(12, 12), set(map(str, range(calibration_count))), trains_encoder=True)


def test_calibration_corpus_includes_its_subsets_and_must_not_be_empty():
    corpora = {"a": "/data/train", "b": "/data/LibriSpeech/dev-clean", "c": "/data/calls", "d": "/data/calls-2"}
    recordings = [Recording(corpus, speaker, {}, None, 30) for speaker, corpus in corpora.items()]
    assert find_calibration_speakers(recordings, [Path("/data/LibriSpeech"), Path("/data/calls")]) == {"b", "c"}
    with pytest.raises(InvalidCorpusError, match="/data/empty has no usable recording"):
        find_calibration_speakers(recordings, [Path("/data/calls"), Path("/data/empty")])
