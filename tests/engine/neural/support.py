"""Tiny networks, and fused models with known weights."""

from dataclasses import replace

import numpy as np
from onnx import helper, numpy_helper, parser

from app.engine.formats.model_file import load_model
from app.engine.network import Layer, Network
from app.engine.neural.frame_encoder import FrameEncoder
from app.engine.scoring.calibration import Calibrator
from app.engine.scoring.fusion import EncoderFusion
from app.engine.scoring.normalization import Cohort
from app.network_loader import load_network
from app.training.fusion import select_chunkings
from tests.golden.support import read_golden

PROJECTION_SIZE = 24
EMBEDDING_SIZE = PROJECTION_SIZE**2

# The covariance of a random projection of the bands, which roughly discriminates the example voices.
COVARIANCES = """
    mixed = MatMul(x, mixing)
    flipped = Transpose<perm=[0, 2, 1]>(mixed)
    products = MatMul(flipped, mixed)
    flat = Flatten(products)
    embedding = LpNormalization(flat)
"""
MEANS = "embedding = ReduceMean<axes=[1], keepdims=0>(x)"


def create_onnx_network(body=COVARIANCES, *, name="x", shape="N, T, 80", seed=0, **metadata):
    graph = f"g (float[{shape}] {name}) => (float[N, D] embedding) {{ {body.replace('(x', f'({name}')} }}"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {graph}')
    model.graph.initializer.append(_create_mixing_matrix(80, seed))
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return model.SerializeToString()


def create_constant_network(*outputs, input_count):
    return Network((Layer(np.zeros((len(outputs), input_count), np.float32), np.array(outputs, np.float32)[:, None]),))


def create_frame_encoder(band_count=64):
    """Each frame's vector is the outer product of a random projection of its log powers, less their means."""
    model = parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 13]>
        g (float[T, {band_count}] mel_power) => (float[T, D] vectors) <float floor = {{1e-4}}, int64[1] last = {{2}}> {{
            level = ReduceMean(mel_power)
            offset = Mul(level, floor)
            floored = Add(mel_power, offset)
            logs = Log(floored)
            means = ReduceMean<axes=[0]>(logs)
            centered = Sub(logs, means)
            mixed = MatMul(centered, mixing)
            columns = Unsqueeze(mixed, last)
            rows = Transpose<perm=[0, 2, 1]>(columns)
            products = Mul(columns, rows)
            vectors = Flatten(products)
        }}""")
    model.graph.initializer.append(_create_mixing_matrix(band_count, seed=0))
    return FrameEncoder(np.frombuffer(model.SerializeToString(), np.uint8))


def create_fused_model(network=None):
    """The format-1 default, whose score becomes its own plus 10 * (cosine - 0.5). `network` defaults to an encoder."""
    network, rng = network or create_frame_encoder(), np.random.default_rng(0)
    outputs = create_constant_network(0, np.log(10), -30, 5 / 11, input_count=1)
    cohort = Cohort(
        mean=rng.standard_normal(EMBEDDING_SIZE, np.float32) / 200,
        whitening=np.diag(rng.uniform(0.5, 1, EMBEDDING_SIZE)).astype(np.float32),
        centroids=np.zeros((20, EMBEDDING_SIZE), np.float32),
    )
    calibrator = Calibrator(np.zeros((1, 1)), np.ones((1, 1)), np.ones((3, 1)), outputs)
    fusion = EncoderFusion(network, cohort, calibrator, [0], *select_chunkings(network))
    return replace(load_model(read_golden("default")), fusion=fusion)


def create_second_opinion_model(file):
    """Like `create_fused_model`, with a network that is written to `file`."""
    file.write_bytes(create_onnx_network())
    reference, encoder = load_network(str(file))
    return replace(create_fused_model(reference), attached_encoder=encoder)


def _create_mixing_matrix(band_count, seed):
    matrix = np.diff(np.random.default_rng(seed).standard_normal((band_count + 1, PROJECTION_SIZE), np.float32), axis=0)
    return numpy_helper.from_array(matrix, "mixing")
