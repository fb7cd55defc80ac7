"""The encoder that a model file contains: from the front end's mel powers to a speaker vector for each frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from app.engine.arrays import FloatArray, IntArray
from app.engine.frontend.pipeline import Utterance
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.neural.sessions import create_session
from app.errors import InvalidModelError


@dataclass(frozen=True, eq=False)
class FrameEncoder:
    graph: IntArray  # the bytes of an ONNX graph from (T, mel bands) `mel_power` to (F, D) vectors

    def select_speech(self, samples: FloatArray, utterance: Utterance, config: SpectrumConfig) -> FloatArray:
        return utterance.mel_power

    def encode_chunk(self, chunk: FloatArray) -> FloatArray:
        vectors: FloatArray = self._session.run(None, {"mel_power": chunk})[0]
        return vectors

    def load_session(self) -> None:
        """Create the inference session now, instead of on first use."""
        _ = self._session

    @cached_property
    def _session(self) -> Any:
        try:
            return create_session(self.graph.tobytes())
        except Exception as error:  # onnxruntime's exceptions have no common base class
            raise InvalidModelError(
                f"The model's encoder cannot be loaded ({' '.join(str(error).split())[:300]}). "
                "It must be an ONNX graph without external data, as `voxseal train` writes it."
            ) from error
