"""Conversion between an encoder network and the ONNX graph that a model file holds."""

import json
import logging
import warnings
from dataclasses import asdict

import onnx
import torch
from torch import Tensor, nn

from app.training.encoder.network import Architecture, EncoderNetwork, normalize_bands

ARCHITECTURE_KEY = "architecture"


class _FrameEncoder(nn.Module):
    def __init__(self, network: EncoderNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, mel_power: Tensor) -> Tensor:
        return self.network.encode_frames(normalize_bands(mel_power[None]))


def export_network(network: EncoderNetwork, band_count: int) -> bytes:
    """Return a graph from (T, bands) mel powers to (F, D) frame vectors.

    It is not optimized, so its initializers are the network's parameters and `import_network` can read them back.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _FrameEncoder(network.cpu()).eval(),
            (torch.rand(100, band_count),),
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            optimize=False,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in (*graph.graph.node, *graph.graph.value_info, *graph.graph.initializer, graph.graph):
        node.ClearField("metadata_props")  # stack traces, with local paths
    onnx.helper.set_model_props(graph, {ARCHITECTURE_KEY: json.dumps(asdict(network.architecture))})
    content: bytes = graph.SerializeToString()
    return content


def import_network(content: bytes, band_count: int) -> EncoderNetwork:
    graph = onnx.load_from_string(content)
    architecture = json.loads({entry.key: entry.value for entry in graph.metadata_props}[ARCHITECTURE_KEY])
    encoder = _FrameEncoder(EncoderNetwork(Architecture(**architecture), band_count))
    initializers = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.graph.initializer}
    # The counters of batch normalization do not affect inference, so the graph lacks them.
    encoder.load_state_dict({key: initializers[key] for key in encoder.state_dict() if "num_batches" not in key})
    return encoder.network
