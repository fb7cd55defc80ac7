"""The speakers that each cross-validation fold holds out."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from app.errors import InvalidCorpusError
from app.training.calibration import MIN_MULTI_SESSION_SPEAKERS
from app.training.recordings import Recording

FOLD_COUNT = 2
MAX_SPEAKERS_HELD_FROM_ENCODER = 300


def find_calibration_speakers(recordings: Sequence[Recording], corpora: Sequence[Path]) -> set[str]:
    """Return the speakers of `corpora`. A recording's corpus may be a subdirectory, such as a LibriSpeech subset."""
    speakers: set[str] = set()
    for corpus in corpora:
        if not (found := {each.speaker for each in recordings if Path(each.corpus).is_relative_to(corpus)}):
            raise InvalidCorpusError(f"The --calibration corpus {corpus} has no usable recording.")
        speakers |= found
    return speakers


def split_speakers(
    recordings: Sequence[Recording], calibration_speakers: Collection[str], *, trains_encoder: bool
) -> list[set[str]]:
    """Return the held-out speakers of each fold, balanced by corpus and sex.

    Without `calibration_speakers`, the folds share the multi-session speakers, and a third of the others for further
    non-target trials. If an encoder is trained, they take no others, and leave it at least half of all speakers.
    """
    session_counts = Counter(recording.speaker for recording in recordings)
    speakers = list(dict.fromkeys(r.speaker for r in sorted(recordings, key=lambda r: (r.corpus, r.sex, r.speaker))))
    multi_session = [speaker for speaker in speakers if session_counts[speaker] > 1]
    single_session = [speaker for speaker in speakers if session_counts[speaker] == 1]
    if calibration_speakers:
        multi_session, single_session = [speaker for speaker in speakers if speaker in calibration_speakers], []
        if trains_encoder and len(speakers) - len(multi_session) < 2:
            raise InvalidCorpusError("The encoder needs at least 2 speakers that are not in a --calibration corpus.")
    elif trains_encoder:
        if len(speakers) < 2 * MIN_MULTI_SESSION_SPEAKERS:
            raise InvalidCorpusError(
                f"Training an encoder needs at least {2 * MIN_MULTI_SESSION_SPEAKERS} speakers, since up to half of "
                f"them are held out for calibration. There are {len(speakers)}. `--recipe gmm` needs "
                f"{MIN_MULTI_SESSION_SPEAKERS}."
            )
        count = min(len(multi_session), len(speakers) // 2, MAX_SPEAKERS_HELD_FROM_ENCODER)
        multi_session = [multi_session[index * len(multi_session) // count] for index in range(count)]
        single_session = []
    return [{*multi_session[fold::FOLD_COUNT], *single_session[fold :: 3 * FOLD_COUNT]} for fold in range(FOLD_COUNT)]
