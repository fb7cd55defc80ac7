"""Rebuild voiceprints for the active model.

Each speaker is one transaction, and the database knows who is pending, so any replica may join, stop or resume.
"""

import logging
import random
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import add
from threading import Event

from app.audio.decoding import decode
from app.engine.arrays import FloatArray
from app.engine.enrollment import SpeakerStatistics, estimate_voiceprint, extract_statistics
from app.engine.identification import compute_search_vector
from app.engine.model import Model
from app.engine.scoring.voiceprint import Voiceprint
from app.errors import LockTimeoutError, NoSpeechError, PoorAudioError, SpeakerNotFoundError, StorageUnavailableError
from app.services.runtime import Runtime
from app.storage.repositories import encryption_keys, enrollments, speakers, voiceprints
from app.storage.repositories.enrollments import EnrollmentSnapshot
from app.storage.repositories.speakers import Obstacle, compute_missing_speech_seconds

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _RebuiltVoiceprint:
    voiceprint: Voiceprint
    projection: FloatArray
    new_statistics: dict[str, SpeakerStatistics]  # by enrollment id


def rebuild_voiceprints(runtime: Runtime, stop: Event) -> None:
    with runtime.database.connect() as connection:
        speaker_ids = voiceprints.list_pending_rebuilds(connection)
    random.shuffle(speaker_ids)  # so that replicas rarely work on the same speaker
    for speaker_id in speaker_ids:
        if stop.is_set():
            return
        with suppress(SpeakerNotFoundError, LockTimeoutError):  # a locked speaker stays pending
            rebuild_voiceprint(runtime, speaker_id)


def rebuild_voiceprint(runtime: Runtime, speaker_id: str) -> None:
    """If the speaker changes concurrently, write nothing: they stay pending for the next run."""
    with runtime.database.connect() as connection:
        snapshot = enrollments.get_snapshot(connection, speaker_id)
    model_id, previous_model_id = snapshot.active_model_id, snapshot.speaker_model_id
    if previous_model_id is None or previous_model_id == model_id:
        return
    model = runtime.models.get_model(model_id).model  # a failure here is the replica's, not the speaker's
    try:
        result = _compute_voiceprint(runtime, model, speaker_id, snapshot)
    except NoSpeechError, PoorAudioError:
        result = Obstacle.AUDIO_REFUSED
    except StorageUnavailableError, SpeakerNotFoundError:
        raise
    except Exception:  # one speaker's corrupt data must not block the others
        logger.exception("A voiceprint could not be rebuilt.")
        result = Obstacle.REBUILD_FAILED

    with runtime.database.begin_shared(speaker_id) as connection:
        keyring = encryption_keys.get_write_keyring(connection, runtime.keyring)
        speaker = speakers.lock_row(connection, speaker_id)
        if enrollments.get_snapshot(connection, speaker_id) != snapshot:
            return
        if isinstance(result, Obstacle):
            speakers.update_state(connection, speaker, left_behind=result)
            return
        # Keeping the previous voiceprint makes a rollback immediate. Older ones are deleted.
        voiceprints.delete_voiceprints(connection, speaker, keep_models=[previous_model_id])
        enrollments.delete_statistics(connection, speaker, keep_models=[previous_model_id, model_id])
        for enrollment_id, statistics in result.new_statistics.items():
            enrollments.insert_statistics(connection, keyring, speaker, enrollment_id, model_id, statistics)
        voiceprints.insert_voiceprint(connection, keyring, speaker, model_id, result.voiceprint, result.projection)
        speakers.update_state(connection, speaker, left_behind=None)


def _compute_voiceprint(
    runtime: Runtime, model: Model, speaker_id: str, snapshot: EnrollmentSnapshot
) -> _RebuiltVoiceprint | Obstacle:
    with runtime.database.connect() as connection:
        was_enrolled = speakers.get_speaker(connection, speaker_id).status == "enrolled"
        entries = enrollments.list_statistics(connection, runtime.keyring, speaker_id, snapshot.active_model_id)
    stored_statistics = {entry.enrollment_id: entry.statistics for entry in entries}
    new_statistics = {}
    for enrollment_id in sorted(snapshot.enrollment_ids - stored_statistics.keys()):
        with runtime.database.connect() as connection:
            audio = enrollments.find_audio(connection, runtime.keyring, speaker_id, enrollment_id)
        if audio is None:
            return Obstacle.AUDIO_NOT_KEPT
        new_statistics[enrollment_id] = extract_statistics(model, decode(audio))
    total = reduce(add, [*stored_statistics.values(), *new_statistics.values()])
    if was_enrolled and compute_missing_speech_seconds(total.speech_seconds):
        return Obstacle.NOT_ENOUGH_SPEECH
    voiceprint = estimate_voiceprint(model, total)
    return _RebuiltVoiceprint(voiceprint, compute_search_vector(model, voiceprint), new_statistics)
