"""Runs a third-party ONNX speaker-embedding network on the features that its metadata specifies."""

import numpy as np
import soxr

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.neural.fbank import KaldiFbank
from app.errors import NetworkUnavailableError

PEAK_AMPLITUDE = 0.5  # the gain is normalized because the log energies have a floor
WESPEAKER_INPUT_NAMES = ("feats", "input_features")  # in WeSpeaker's own exports, and in those for Transformers.js


class OnnxEmbedder:
    def __init__(self, content: bytes) -> None:
        import onnxruntime  # slow to import, and most models do not need it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # concurrent requests use the cores more efficiently
        options.log_severity_level = 4  # errors are raised as well as logged
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            self._configure_features(self._session.get_modelmeta().custom_metadata_map)
            self._validate_output()
        except Exception as error:  # onnxruntime's exceptions have no common base class
            cause = " ".join(str(error).split())[:300].removesuffix(".")
            raise NetworkUnavailableError(
                f"The file is not a speaker-embedding network: {cause}. Use one whose input is Kaldi filter bank "
                "features of shape (batch, frames, bands), such as those of WeSpeaker and 3D-Speaker."
            ) from error

    def __call__(self, samples: FloatArray) -> FloatArray:
        """Return the embedding of mono `samples` at SAMPLE_RATE."""
        return self.run_network(self.compute_features(samples))

    def compute_features(self, samples: FloatArray) -> FloatArray:
        """Return (T, mel bands) features."""
        if self._fbank.sample_rate != SAMPLE_RATE:
            samples = soxr.resample(samples, SAMPLE_RATE, self._fbank.sample_rate)
        gain = np.float32(self._full_scale * PEAK_AMPLITUDE / max(float(np.abs(samples).max()), 1e-20))
        features = self._fbank(samples * gain)
        return features - features.mean(axis=0) if self._subtract_mean else features

    def run_network(self, features: FloatArray) -> FloatArray:
        embedding: FloatArray = self._session.run(None, {self._input_name: features[None]})[-1].ravel()
        return embedding

    def _configure_features(self, metadata: dict[str, str]) -> None:
        """Read sherpa-onnx's metadata keys. Their defaults depend on the toolkit, which the input name implies."""
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 3 or not isinstance(band_count := inputs[0].shape[2], int):
            raise ValueError(f"its inputs have the shapes {[each.shape for each in inputs]}")
        self._input_name = inputs[0].name
        default_framework = "wespeaker" if self._input_name in WESPEAKER_INPUT_NAMES else ""
        is_wespeaker = metadata.get("framework", default_framework) == "wespeaker"
        self._full_scale = 1 if int(metadata.get("normalize_samples", not is_wespeaker)) else 2**15
        if (normalization := metadata.get("feature_normalize_type", "global-mean")) not in ("global-mean", "none", ""):
            raise ValueError(f"its feature_normalize_type is {normalization!r}, not 'global-mean' or 'none'")
        self._subtract_mean = normalization == "global-mean"
        sample_rate = int(metadata.get("sample_rate", SAMPLE_RATE))
        self._fbank = KaldiFbank(sample_rate, band_count, "hamming" if is_wespeaker else "povey")

    def _validate_output(self) -> None:
        noise = np.random.default_rng(0).standard_normal(2 * SAMPLE_RATE, np.float32)
        short, long = self(noise[:SAMPLE_RATE]), self(noise)
        if short.shape != long.shape or len(long) < 2 or not np.isfinite(long).all():
            raise ValueError("its output is not one finite embedding of a fixed size")
