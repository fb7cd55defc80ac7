"""The values that scores depend on and that version 1 does not store."""

from app.engine.frontend.acoustics import AcousticsConfig
from app.engine.frontend.quality import QualityLimits
from app.engine.neural.embedding import Chunking

MEL_BAND_COUNT, MEL_LOW_HZ, MEL_HIGH_HZ = 64, 20, 7600
PREEMPHASIS = 0.97
MIN_PITCH_HZ, MAX_PITCH_HZ = 65, 420

VAD_TALKSPURT_THRESHOLD = 1.5
VAD_MEAN_TALKSPURT_THRESHOLD = 4.0
VAD_DOMINANCE_THRESHOLD = -2.0
VAD_SMOOTHING_STEPS = 15

ACOUSTICS = AcousticsConfig(high_band_hz=4200, smoothing_band_count=9, pitch_band_count=16)
PROBE_LIMITS = QualityLimits(
    min_speech_seconds=1.0,
    max_speech_seconds=30.0,
    min_snr_db=2,
    min_bandwidth_hz=2000,
    max_clipped_fraction=0.2,
    max_fine_structure=None,
)
ENROLLMENT_LIMITS = QualityLimits(
    min_speech_seconds=1.0,
    max_speech_seconds=None,
    min_snr_db=7,
    min_bandwidth_hz=3200,
    max_clipped_fraction=0.05,
    max_fine_structure=85,
)

CHANNEL_GROUP_STARTS = (0, 8, 18)
SPEAKER_FACTOR_WEIGHT = 0.55
TYPICAL_SKEW = 0.15
TYPICAL_SHARED_FINE_STRUCTURE = 6.0

COHORT_TOP_COUNT = 20
PROBE_CHUNKING = Chunking(chunk_seconds=10, max_chunk_count=1)
ENROLLMENT_CHUNKING = Chunking(chunk_seconds=10, max_chunk_count=3)
