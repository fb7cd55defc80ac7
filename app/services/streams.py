"""Verify a speaker while the audio is still arriving."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from app.audio.decoding import RawEncoding
from app.audio.live import LiveDecoder
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.frontend.waveform import Waveform
from app.engine.scoring.decision import Reason, Verdict
from app.engine.streaming import CHUNK_SECONDS, StreamBuffer, widen_thresholds
from app.engine.verification import override_verdict, verify_samples
from app.errors import SpeakerLockedError, SpeakerNotFoundError, UnauthenticatedError
from app.services.api_keys import require_valid_key
from app.services.opt_outs import detect_opt_out
from app.services.runtime import Runtime
from app.services.thresholds import require_supported_rate, select_thresholds
from app.services.verification_commits import (
    PendingVerification,
    check_replay,
    commit_verification,
    compute_retry_digest,
    reserve_attempt,
)
from app.storage.repositories import events, speakers, voiceprints
from app.storage.repositories.api_keys import ApiKey
from app.storage.repositories.events import EventType
from app.storage.repositories.speakers import NOT_FOUND_MESSAGE, Failure
from app.storage.repositories.verifications import Kind, Verification

MAX_STREAM_SECONDS = 120


class VerificationStream:
    """Not thread-safe. Only `buffer_audio` and `speech_seconds` are cheap enough for the event loop."""

    def __init__(
        self,
        runtime: Runtime,
        key: ApiKey,
        speaker_id: str,
        encoding: RawEncoding,
        sample_rate: int,
        reference: str | None,
    ) -> None:
        with detect_opt_out(runtime, speaker_id), runtime.database.connect() as connection:
            self._speaker, model_id, _ = voiceprints.get_voiceprint(connection, runtime.keyring, speaker_id)
        self._runtime, self._key, self._reference = runtime, key, reference
        with self._record_abort():
            runtime.lockout.require_unlocked(self._speaker.failures)
        require_supported_rate(key, loaded := runtime.models.get_model(model_id))
        self._decoder = LiveDecoder(encoding, sample_rate, CHUNK_SECONDS)
        self._buffer = StreamBuffer(loaded.model)
        self._remaining_chunks = round(MAX_STREAM_SECONDS / CHUNK_SECONDS)
        self._was_scored = False
        self._reserved_attempt: Failure | None = None

    @property
    def speech_seconds(self) -> float:
        return self._buffer.speech_seconds

    def buffer_audio(self, audio: bytes) -> bool:
        """Return whether a whole chunk is ready for `process_buffer`."""
        return self._decoder.append_bytes(audio)

    def process_buffer(self) -> Verification | None:
        """Decode the buffered chunks, and score at each decision point. Return the verdict once there is one."""
        with self._record_abort():
            return self._process_chunks()

    def _process_chunks(self) -> Verification | None:
        for chunk in self._decoder.decode_chunks():
            is_decision_point = self._buffer.append_chunk(chunk)
            self._remaining_chunks -= 1
            is_final = self._buffer.is_finished or not self._remaining_chunks
            if is_decision_point or is_final:
                verification = self._score_buffer(is_final=is_final)
                if is_final or verification.decision.verdict is not Verdict.UNDECIDED:
                    return self._commit(verification, self._decoder.flush_buffer()[: MAX_STREAM_SECONDS * SAMPLE_RATE])
                if verification.decision.score is not None and not self._was_scored:
                    # The absence of a verdict reveals "inconclusive". Uncounted, parallel streams would evade lockout.
                    self._was_scored, self._reserved_attempt = True, reserve_attempt(self._runtime, self._speaker)
        return None

    def finalize(self, *, allow_accept: bool = True) -> Verification:
        """Score and commit all audio received so far."""
        self._buffer.append_chunk(self._decoder.flush_buffer())
        with self._record_abort():
            verification = self._score_buffer(is_final=True)
            if verification.decision.verdict is Verdict.ACCEPT and not allow_accept:
                decision = override_verdict(verification.decision, Reason.INCONCLUSIVE, "The stream ended in an error.")
                verification = replace(verification, decision=decision)
            return self._commit(verification, np.zeros(0, np.float32))

    @contextmanager
    def _record_abort(self) -> Iterator[None]:
        """A stream that ends in a lockout, or in a revoked or expired key, has no verdict. It leaves an event."""
        try:
            with detect_opt_out(self._runtime, self._speaker.id):
                yield
        except (SpeakerLockedError, UnauthenticatedError) as error:
            with self._runtime.database.begin(self._speaker.id) as connection:
                speaker = None
                with suppress(SpeakerNotFoundError):
                    speaker = speakers.lock_same_row(connection, self._speaker)
                events.insert_event(connection, EventType.STREAM_ABORTED, self._key.actor, speaker, code=error.code)
            raise

    def _score_buffer(self, *, is_final: bool) -> Verification:
        runtime, key, speaker_id = self._runtime, self._key, self._speaker.id
        require_valid_key(runtime, key)  # the key and the voiceprint may change during a stream
        with runtime.database.connect() as connection:
            speaker, model_id, voiceprint = voiceprints.get_voiceprint(connection, runtime.keyring, speaker_id)
        if speaker != self._speaker:
            raise SpeakerNotFoundError(NOT_FOUND_MESSAGE)
        loaded = runtime.models.get_model(model_id)
        thresholds = select_thresholds(runtime, key, loaded)
        if self._was_scored or not is_final:
            thresholds = widen_thresholds(thresholds)
        decision = verify_samples(loaded.model, voiceprint, self._buffer.samples, thresholds)
        return Verification(Kind.STREAM, speaker_id, key.id, key.name, self._reference, model_id, thresholds, decision)

    def _commit(self, verification: Verification, unscored_samples: FloatArray) -> Verification:
        """The fingerprint includes `unscored_samples`, received after the decision point, or they could be replayed."""
        runtime, speaker, samples = self._runtime, self._speaker, self._buffer.samples
        digest = compute_retry_digest(runtime, Kind.STREAM, self._key, speaker, self._reference, samples)
        pending = PendingVerification(speaker, verification, digest, self._reserved_attempt)
        waveform = Waveform(np.concatenate([samples, unscored_samples]))
        return commit_verification(runtime, check_replay(runtime, pending, waveform))
