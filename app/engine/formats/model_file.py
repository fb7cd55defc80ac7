"""The model file: a header line with the format version and a checksum, then the container."""

import hashlib
import re

from safetensors import SafetensorError

from app.engine.formats.container import SchemaOf, deserialize, serialize
from app.engine.formats.v1.model import ModelV1
from app.engine.model import Model
from app.errors import InvalidModelError

SCHEMAS: dict[int, type[SchemaOf[Model]]] = {1: ModelV1}
FORMAT_VERSION = max(SCHEMAS)  # the version that is written
HEADER_PATTERN = re.compile(rb"voxseal model (\d{1,9}) ([0-9a-f]{64})\n")


def dump_model(model: Model) -> bytes:
    body = serialize(SCHEMAS[FORMAT_VERSION], model)
    return f"voxseal model {FORMAT_VERSION} {hashlib.sha256(body).hexdigest()}\n".encode() + body


def load_model(data: bytes) -> Model:
    if not (header := HEADER_PATTERN.match(data)):
        raise InvalidModelError("This is not a voxseal model file. `voxseal train` writes them.")
    if (version := int(header[1])) > FORMAT_VERSION:
        raise InvalidModelError(f"The model has format version {version}, which needs a newer voxseal.")
    body = data[header.end() :]
    if hashlib.sha256(body).hexdigest().encode() != header[2]:
        raise InvalidModelError("The model file is damaged or truncated: its checksum does not match. Copy it again.")
    try:
        return deserialize(SCHEMAS[version], body)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InvalidModelError(
            f"The model file was not written by voxseal: it does not match the schema of format version {version}. "
            "`voxseal train` writes model files."
        ) from error


def compute_model_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
