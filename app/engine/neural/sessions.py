"""onnxruntime inference sessions."""

import os
from typing import Any


def create_session(graph: bytes) -> Any:
    """`graph` is an ONNX model that may be untrusted. It must be self-contained: external data is an error."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it sends usage events to Microsoft; read at import
    import onnxruntime  # slow to import, and a GMM-only model does not need it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # concurrent requests use the cores more efficiently
    options.enable_mem_pattern = False  # it is planned for each input shape, and every probe has another length
    options.log_severity_level = 4  # errors are raised as well as logged
    # External tensors are otherwise read from the working directory. No path resolves under the null device.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    options.add_session_config_entry("session.load_model_format", "ONNX")  # never the ORT format
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
