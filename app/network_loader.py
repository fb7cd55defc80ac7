"""Loads a second opinion's ONNX network from a file, or from Hugging Face as OWNER/REPOSITORY[/FILE]."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from app.engine.model import Model
from app.engine.neural.frame_encoder import FrameEncoder
from app.engine.neural.onnx_embedder import OnnxEmbedder
from app.engine.scoring.fusion import NetworkReference
from app.errors import NetworkUnavailableError

HUB_NAME_PATTERN = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*(?<!\.onnx))(/(?P<file>.+\.onnx))?", re.ASCII)
MAX_NETWORK_BYTES = 2**30


def load_network(source: str) -> tuple[NetworkReference, OnnxEmbedder]:
    reference, content = _read_source(source)
    return reference, OnnxEmbedder(content)


def attach_network(model: Model, sources: Sequence[str] = ()) -> Model:
    """Return `model` ready to score: create the session of its own encoder, or load its second opinion's network.

    That is the first of `sources` with the right hash. The default source is the calibration's.
    """
    if model.fusion and isinstance(model.fusion.network, FrameEncoder):
        model.fusion.network.load_session()
    if model.second_opinion is None:
        return model
    required, error_messages = model.second_opinion, {}
    # Try the Hugging Face cache first: it needs no connection, and keeps the network if the remote file has changed.
    for is_offline, source in product((True, False), sources or [required.source]):
        try:
            reference, content = _read_source(source, is_offline=is_offline)
        except NetworkUnavailableError as error:
            error_messages[source] = str(error)
            continue
        if reference.sha256 == required.sha256:
            return replace(model, attached_encoder=OnnxEmbedder(content))
        error_messages[source] = f"{source} is a different network."
    raise NetworkUnavailableError(
        f"The model needs the network with SHA-256 {required.sha256}, which came from {required.source}. "
        f"{' '.join(error_messages.values())} Give its location in VOXSEAL_NETWORKS, or with --second-opinion."
    )


def _read_source(source: str, *, is_offline: bool = False) -> tuple[NetworkReference, bytes]:
    try:
        if (path := Path(source).expanduser()).is_file():
            source = str(path.absolute())
        elif hub_name := HUB_NAME_PATTERN.fullmatch(source):
            source, path = _download_from_hub(hub_name["repository"], hub_name["file"], is_offline=is_offline)
        else:
            raise NetworkUnavailableError(f"{source} is neither a file nor a Hugging Face name (OWNER/REPOSITORY).")
        if path.stat().st_size > MAX_NETWORK_BYTES:
            raise NetworkUnavailableError(f"{source} exceeds the limit of 1 GB for a speaker-embedding network.")
        content = path.read_bytes()
    except (OSError, RuntimeError) as error:
        raise NetworkUnavailableError(f"{source} cannot be read: {error}.") from error
    return NetworkReference(hashlib.sha256(content).hexdigest(), source), content


def _download_from_hub(repository: str, file: str | None, *, is_offline: bool) -> tuple[str, Path]:
    """Return the full OWNER/REPOSITORY/FILE name and the local path."""
    try:
        from huggingface_hub import hf_hub_download, list_repo_files
    except ModuleNotFoundError:
        raise NetworkUnavailableError(
            "Downloading from Hugging Face needs the extra `neural`. In a clone, add `--extra neural` to `uv run`."
        ) from None
    if is_offline and not file:
        raise NetworkUnavailableError(f"The files of {repository} cannot be listed offline.")
    try:
        files = [file] if file else [name for name in list_repo_files(repository) if name.endswith(".onnx")]
        if len(files) == 1:
            return f"{repository}/{files[0]}", Path(hf_hub_download(repository, files[0], local_files_only=is_offline))
    except Exception as error:  # the client propagates the exceptions of its HTTP library
        cause = " ".join(str(error.__cause__ or error).split())[:200]
        raise NetworkUnavailableError(
            f"{repository} is not a local file, and the download from Hugging Face failed ({cause}). "
            "Check the name, or download the ONNX file and give its path."
        ) from error
    raise NetworkUnavailableError(
        f"{repository} has {len(files)} ONNX files{''.join(f', {name}' for name in files[:5])}. "
        "Name one as OWNER/REPOSITORY/FILE."
    )
