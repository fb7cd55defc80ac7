"""Speaker embeddings of an utterance's speech, averaged over chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray, normalize_length
from app.engine.frontend.pipeline import Utterance
from app.engine.frontend.spectrum import SpectrumConfig

type EmbeddingFunction = Callable[[FloatArray], FloatArray]  # from mono samples at SAMPLE_RATE


@dataclass(frozen=True)
class Chunking:
    """`chunk_seconds` bounds the network's memory, and `max_chunk_count` its time."""

    chunk_seconds: int
    max_chunk_count: int


PROBE_CHUNKING = Chunking(chunk_seconds=10, max_chunk_count=1)
ENROLLMENT_CHUNKING = Chunking(chunk_seconds=10, max_chunk_count=3)


def compute_speech_embedding(
    embed: EmbeddingFunction, samples: FloatArray, utterance: Utterance, config: SpectrumConfig, chunking: Chunking
) -> FloatArray:
    """Return an embedding whose norm is the seconds of speech, so that a sum of them is weighted by duration."""
    speech = config.split_frames(samples, len(utterance.speech_mask))[utterance.speech_mask].ravel()
    max_length = chunking.chunk_seconds * SAMPLE_RATE
    chunk_count = math.ceil(len(speech) / max_length)
    length = len(speech) // chunk_count if chunk_count <= chunking.max_chunk_count else max_length
    starts = np.linspace(0, len(speech) - length, min(chunk_count, chunking.max_chunk_count), dtype=int)
    total = np.sum([normalize_length(embed(speech[start : start + length])) for start in starts], axis=0)
    return utterance.speech_seconds * normalize_length(total)


def create_empty_embedding() -> FloatArray:
    return np.zeros(0, np.float32)
