"""Statistics and voiceprints as they are stored, before encryption. Arrays are float16."""

from app.engine.enrollment import SpeakerStatistics
from app.engine.formats.container import deserialize, serialize
from app.engine.formats.v1.speaker_data import StatisticsV1, VoiceprintV1
from app.engine.scoring.voiceprint import Voiceprint


def dump_statistics(statistics: SpeakerStatistics) -> bytes:
    return serialize(StatisticsV1, statistics, as_float16=True)


def load_statistics(data: bytes) -> SpeakerStatistics:
    return deserialize(StatisticsV1, data, as_float32=True)


def dump_voiceprint(voiceprint: Voiceprint) -> bytes:
    return serialize(VoiceprintV1, voiceprint, as_float16=True)


def load_voiceprint(data: bytes) -> Voiceprint:
    return deserialize(VoiceprintV1, data, as_float32=True)
