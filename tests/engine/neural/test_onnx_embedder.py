import kaldi_native_fbank
import numpy as np
import pytest
import soxr

from app.engine import SAMPLE_RATE
from app.engine.neural.onnx_embedder import PEAK_AMPLITUDE, OnnxEmbedder
from app.errors import NetworkUnavailableError
from tests.audio.transcoding import example
from tests.engine.neural.support import MEANS, create_onnx_network

SPEECH = example("john", "probe-1")


def compute_kaldi_fbank(samples, rate, window, bands):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq, options.frame_opts.window_type = 0, rate, window
    options.mel_opts.num_bins, options.mel_opts.high_freq = bands, 0
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(rate, samples.tolist())
    fbank.input_finished()
    return np.array([fbank.get_frame(number) for number in range(fbank.num_frames_ready)])


@pytest.mark.parametrize(
    ("metadata", "scale", "window", "subtracts_mean"),
    [
        ({"name": "feats"}, 2**15, "hamming", True),
        ({"name": "input_features"}, 2**15, "hamming", True),
        ({"name": "feature"}, 1, "povey", True),
        ({"framework": "wespeaker", "normalize_samples": 0, "feature_normalize_type": ""}, 2**15, "hamming", False),
        (
            {"framework": "3d-speaker", "normalize_samples": 1, "feature_normalize_type": "global-mean"},
            1,
            "povey",
            True,
        ),
        ({"normalize_samples": 1, "feature_normalize_type": "none"}, 1, "povey", False),
        ({"normalize_samples": 0, "feature_normalize_type": "", "sample_rate": 8000}, 2**15, "povey", False),
    ],
)
@pytest.mark.parametrize("bands", [40, 80])
def test_features_match_kaldi_for_the_metadata(metadata, scale, window, subtracts_mean, bands):
    rate = metadata.get("sample_rate", SAMPLE_RATE)
    samples = soxr.resample(SPEECH, SAMPLE_RATE, rate)
    expected = compute_kaldi_fbank(samples * scale * PEAK_AMPLITUDE / np.abs(samples).max(), rate, window, bands)
    expected -= expected.mean(axis=0) * subtracts_mean
    embedder = OnnxEmbedder(create_onnx_network(MEANS, shape=f"N, T, {bands}", **metadata))
    np.testing.assert_allclose(embedder.compute_features(SPEECH), expected, atol=0.02)
    np.testing.assert_allclose(embedder.encode_chunk(SPEECH / 1000)[0], expected.mean(axis=0), atol=0.01)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1", "protobuf"),
        (create_onnx_network("embedding = Identity(x)", shape="N, S"), "shapes"),
        (create_onnx_network(MEANS, shape="N, 80, T"), "shapes"),
        (create_onnx_network(MEANS, shape="N, 300, 80"), "dimensions"),
        (create_onnx_network("embedding = Flatten(x)"), "one finite embedding"),
        (create_onnx_network(feature_normalize_type="per_feature"), "per_feature"),
    ],
    ids=range(6),
)
def test_invalid_network_is_rejected_with_the_cause(content, cause):
    with pytest.raises(NetworkUnavailableError, match=cause):
        OnnxEmbedder(content)
