"""Errors that a user can cause or fix. The message names the cause and the remedy; `code` is stable."""

from typing import ClassVar


class VoxsealError(Exception):
    code: ClassVar[str]


class InvalidRequestError(VoxsealError):
    code = "invalid_request"


class AudioTooLargeError(VoxsealError):
    code = "audio_too_large"


class AudioTooLongError(VoxsealError):
    code = "audio_too_long"


class AudioUndecodableError(VoxsealError):
    code = "audio_undecodable"


class AmbiguousChannelsError(VoxsealError):
    code = "ambiguous_channels"


class NoSpeechError(VoxsealError):
    code = "no_speech"


class PoorAudioError(VoxsealError):
    code = "poor_audio"


class VoiceMismatchError(VoxsealError):
    code = "voice_mismatch"


class InvalidModelError(VoxsealError):
    code = "invalid_model"


class UnsupportedRateError(VoxsealError):
    code = "unsupported_false_accept_rate"


class NetworkUnavailableError(VoxsealError):
    code = "network_unavailable"


class ModelUnavailableError(VoxsealError):
    code = "model_unavailable"


class InvalidRecipeError(VoxsealError):
    code = "invalid_recipe"


class InvalidCorpusError(VoxsealError):
    code = "invalid_corpus"


class ClusterError(VoxsealError):
    code = "cluster_unavailable"


class UnauthenticatedError(VoxsealError):
    code = "unauthenticated"


class ForbiddenError(VoxsealError):
    code = "forbidden"


class SpeakerNotFoundError(VoxsealError):
    code = "speaker_not_found"


class EnrollmentNotFoundError(VoxsealError):
    code = "enrollment_not_found"


class VerificationNotFoundError(VoxsealError):
    code = "verification_not_found"


class KeyNotFoundError(VoxsealError):
    code = "key_not_found"


class SpeakerNotEnrolledError(VoxsealError):
    code = "speaker_not_enrolled"


class SpeakerOptedOutError(VoxsealError):
    code = "speaker_opted_out"


class SpeakerErasedError(VoxsealError):
    code = "speaker_erased"


class ConsentRequiredError(VoxsealError):
    code = "consent_required"


class SpeakerLockedError(VoxsealError):
    code = "speaker_locked"

    def __init__(self, message: str, retry_after_seconds: int) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class ModelNotFoundError(VoxsealError):
    code = "model_not_found"


class ModelInUseError(VoxsealError):
    code = "model_in_use"


class ModelTooLargeError(VoxsealError):
    code = "model_too_large"


class UncalibratedModelError(VoxsealError):
    code = "uncalibrated_model"


class UploadTimeoutError(VoxsealError):
    code = "upload_timeout"


class OverloadedError(VoxsealError):
    code = "overloaded"


class StorageUnavailableError(VoxsealError):
    code = "storage_unavailable"


class LockTimeoutError(StorageUnavailableError):
    pass


class DatabasePrivilegeError(StorageUnavailableError):
    pass


class DatabaseVersionError(VoxsealError):
    code = "wrong_database_version"


class RestoreError(VoxsealError):
    code = "restore_refused"


class EncryptionKeyError(VoxsealError):
    code = "wrong_encryption_key"


class InvalidSettingsError(VoxsealError):
    code = "invalid_settings"
