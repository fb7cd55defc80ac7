"""Validate a model file before it is stored. Its checksum proves only that it is intact."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from app.audio.decoding import decode
from app.engine.arrays import FloatArray
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.model_file import load_model
from app.engine.formats.speaker_data import dump_statistics, dump_voiceprint, load_statistics, load_voiceprint
from app.engine.frontend.pipeline import Utterance
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.model import Model
from app.engine.scoring.decision import Thresholds
from app.engine.verification import verify_samples
from app.errors import InvalidModelError, NoSpeechError, PoorAudioError, UnsupportedRateError

SPEECH_PATH = Path(__file__).with_suffix(".opus")  # a copy of examples/john/probe-1.opus
FALSE_ACCEPT_RATES = np.geomspace(1, 1e-7, 50)


@dataclass(frozen=True)
class _ConstantEncoder:
    """Replaces a second opinion's network, which activation checks by its hash."""

    embedding_size: int

    def select_speech(self, samples: FloatArray, utterance: Utterance, config: SpectrumConfig) -> FloatArray:
        return utterance.mel_power

    def encode_chunk(self, chunk: FloatArray) -> FloatArray:
        return np.ones((1, self.embedding_size), np.float32)


def load_validated_model(content: bytes) -> Model:
    try:
        model = load_model(content)
        _require_finite(model, "holds")
        with np.errstate(divide="raise", invalid="raise"):  # a rate of zero would select the lowest threshold
            _require_monotonic_thresholds(model)
        with np.errstate(all="ignore"):
            _enroll_and_verify(model)
    except InvalidModelError:
        raise
    except (NoSpeechError, PoorAudioError) as error:
        raise _build_error("it finds no usable speech in a clean recording") from error
    except Exception as error:  # inconsistent shapes raise many types of exception
        raise _build_error(f"its parts don't fit together ({type(error).__name__}: {str(error)[:200]})") from error
    return model


def _require_monotonic_thresholds(model: Model) -> None:
    accept_thresholds = [model.get_thresholds(1).accept]
    for rate in FALSE_ACCEPT_RATES:
        try:
            accept_thresholds.append(model.get_thresholds(float(rate)).accept)
        except UnsupportedRateError:
            break
    _require_finite(accept_thresholds, "gives")
    if accept_thresholds != sorted(accept_thresholds):
        raise _build_error("its accept threshold falls where the false-accept rate gets stricter")


def _enroll_and_verify(model: Model) -> None:
    if model.fusion and model.second_opinion:
        model = replace(model, attached_encoder=_ConstantEncoder(len(model.fusion.cohort.mean)))
    statistics = load_statistics(dump_statistics(extract_statistics(model, _load_speech())))
    voiceprint = load_voiceprint(dump_voiceprint(estimate_voiceprint(model, statistics + statistics)))
    stage_thresholds = Thresholds(-np.inf, -np.inf), Thresholds(np.inf, -np.inf)
    decisions = [verify_samples(model, voiceprint, _load_speech(), thresholds) for thresholds in stage_thresholds]
    _require_finite((statistics, voiceprint, decisions), "gives")


def _require_finite(value: object, verb: str) -> None:
    if not all(np.isfinite(numbers).all() for numbers in _iterate_numbers(value)):
        raise _build_error(f"it {verb} NaN or infinite numbers")


def _iterate_numbers(value: object) -> Iterator[float | FloatArray]:
    if isinstance(value, float | np.ndarray):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _iterate_numbers(item)
    elif is_dataclass(value):
        yield from _iterate_numbers([getattr(value, field.name) for field in fields(value)])


def _build_error(cause: str) -> InvalidModelError:
    return InvalidModelError(f"The model does not work: {cause}. Make it again with `voxseal train`.")


@cache
def _load_speech() -> FloatArray:
    return decode(SPEECH_PATH.read_bytes())
