"""What is in the database, and what is not."""

import numpy as np
import pytest
from sqlalchemy import select

from app import errors
from app.audio.decoding import decode
from app.engine.formats.speaker_data import dump_statistics, dump_voiceprint
from app.services import api_keys, enrollments, erasures, verifications
from app.services.recording import Recording
from app.services.startup import initialize_database, open_runtime
from app.settings import Settings
from app.storage import tables
from app.storage.pagination import PageRequest
from app.storage.repositories import voiceprints
from app.storage.repositories.api_keys import Role
from app.storage.repositories.events import COMMAND_LINE
from tests.api.support import load_wav
from tests.services.support import verify_and_commit

SPEAKER_ID = "john@example.com"
ALL = PageRequest(100, None)


def enroll(runtime, speaker_id=SPEAKER_ID, voice="john", **options):
    return enrollments.enroll_speaker(
        runtime, COMMAND_LINE, speaker_id, [Recording(load_wav(voice, "enroll"))], **options
    )


def verify(runtime, speaker_id=SPEAKER_ID):
    key, _ = api_keys.create_key(runtime, COMMAND_LINE, "page", Role.CLIENT, evidence=False)
    request = verifications.VerificationRequest(key, speaker_id, Recording(load_wav()), f"login of {speaker_id}")
    [result] = verify_and_commit(runtime, [request])
    if isinstance(result, Exception):
        raise result
    return result


def select_rows(runtime, *columns):
    with runtime.database.connect() as connection:
        return connection.execute(select(*columns)).all()


def decrypt_audio(runtime):
    [(enrollment_id, encrypted)] = select_rows(runtime, tables.enrollments.c.id, tables.enrollments.c.sealed_audio)
    return runtime.keyring.decrypt(encrypted, "audio", SPEAKER_ID, enrollment_id)


def is_on_disk(directory, value):
    """By pieces, because SQLite spreads a long value over pages."""
    stored = b"".join(file.read_bytes() for file in directory.glob("voxseal.db*"))
    middle = len(value) // 2 if len(value) > 64 else 0
    return value[middle : middle + 32] in stored or value[-32:] in stored


@pytest.fixture
def sqlite_runtime(tmp_path):
    initialize_database(Settings(data_dir=tmp_path))
    with open_runtime(Settings(data_dir=tmp_path)) as runtime:
        yield runtime


def test_the_files_hold_no_biometric_data_or_key_in_plaintext(sqlite_runtime, tmp_path):
    runtime = sqlite_runtime
    enroll(runtime)
    _, secret = api_keys.create_key(runtime, COMMAND_LINE, "page", Role.CLIENT, evidence=False)
    with runtime.database.connect() as connection:
        *_, voiceprint = voiceprints.get_voiceprint(connection, runtime.keyring, SPEAKER_ID)
    _, [entry] = enrollments._load_enrollments(runtime, SPEAKER_ID)
    generated = [(tmp_path / name).read_bytes().strip() for name in ("admin.key", "encryption.key")]
    private = [dump_voiceprint(voiceprint), dump_statistics(entry.statistics), decrypt_audio(runtime), secret.encode()]

    assert is_on_disk(tmp_path, SPEAKER_ID.encode())
    assert not any(is_on_disk(tmp_path, value) for value in [*private, *generated, runtime.hmac_key])


def test_erasure_leaves_nothing_in_the_files(sqlite_runtime, tmp_path):
    runtime = sqlite_runtime
    enroll(runtime, consent_reference="signed form 2291")
    verify(runtime)
    columns = (
        tables.voiceprints.c.sealed_voiceprint,
        tables.voiceprints.c.sealed_projection,
        tables.statistics.c.sealed_statistics,
    )
    encrypted = [select_rows(runtime, column)[0][0] for column in (*columns, tables.enrollments.c.sealed_audio)]
    personal = [SPEAKER_ID.encode(), b"signed form 2291", *encrypted]
    assert all(is_on_disk(tmp_path, value) for value in personal)

    erasures.erase_speaker(runtime, COMMAND_LINE, SPEAKER_ID)
    assert not any(is_on_disk(tmp_path, value) for value in personal)


def test_erasure_leaves_no_row_about_the_speaker(runtime):
    enroll(runtime)
    verify(runtime)
    erasures.erase_speaker(runtime, COMMAND_LINE, SPEAKER_ID)
    for table in tables.speakers, tables.enrollments, tables.statistics, tables.voiceprints:
        assert select_rows(runtime, table) == []
    [entry] = select_rows(runtime, tables.verifications)
    assert (entry.speaker_uid, entry.reference, entry.request_digest) == (None, None, None)


def test_kept_audio_is_the_recording(runtime):
    enroll(runtime)
    assert np.corrcoef(decode(decrypt_audio(runtime)), decode(load_wav("john", "enroll")))[0, 1] > 0.99


def test_audio_is_not_kept_when_that_is_turned_off(runtime, settings):
    with open_runtime(settings.model_copy(update={"keep_audio": False})) as without:
        enroll(without)
    assert select_rows(runtime, tables.enrollments.c.sealed_audio) == [(None,)]
    assert enrollments.list_enrollments(runtime, SPEAKER_ID, ALL).items[0].audio_kept is False


def test_a_voiceprint_does_not_work_under_another_id(runtime):
    enroll(runtime)
    with runtime.database.begin() as connection:
        connection.execute(tables.speakers.update().values(id="cori"))
    with pytest.raises(errors.EncryptionKeyError, match="another record"):
        verify(runtime, "cori")


def test_of_two_voices_that_race_for_a_new_id_one_is_rejected(runtime, inject_before_call):
    inject_before_call(enrollments, "estimate_voiceprint", lambda: enroll(runtime, voice="cori"))
    with pytest.raises(errors.VoiceMismatchError):
        enroll(runtime)
    assert len(enrollments.list_enrollments(runtime, SPEAKER_ID, ALL).items) == 1


def test_an_enrollment_in_flight_does_not_bring_erased_speech_back(runtime, inject_before_call):
    enroll(runtime)
    inject_before_call(
        enrollments, "estimate_voiceprint", lambda: erasures.erase_speaker(runtime, COMMAND_LINE, SPEAKER_ID)
    )
    speaker = enrollments.enroll_speaker(runtime, COMMAND_LINE, SPEAKER_ID, [Recording(load_wav())], force=True)
    [enrollment] = enrollments.list_enrollments(runtime, SPEAKER_ID, ALL).items
    assert speaker.speech_seconds == enrollment.speech_seconds


def test_a_verification_gets_no_verdict_if_the_id_was_enrolled_again(runtime, inject_before_call):
    enroll(runtime)
    inject_before_call(
        verifications,
        "verify_probe",
        lambda: (erasures.erase_speaker(runtime, COMMAND_LINE, SPEAKER_ID), enroll(runtime, voice="cori")),
    )
    with pytest.raises(errors.SpeakerNotFoundError):
        verify(runtime)
    assert select_rows(runtime, tables.verifications) == []
