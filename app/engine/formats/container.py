"""The container of every stored type: a safetensors file whose `json` entry is a schema that names the arrays."""

from dataclasses import fields, is_dataclass
from typing import Annotated, Any, Protocol, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from app.engine.formats.float16 import to_float16, to_float32

JSON_ENTRY = "json"


def _store_array(array: NDArray[Any], info: SerializationInfo[Any]) -> str:
    name = str(len(info.context))
    info.context[name] = np.ascontiguousarray(array)
    return name


def _resolve_array(value: object, info: ValidationInfo[Any]) -> Any:
    if info.context is None:  # constructed from a runtime object
        return value
    if not isinstance(value, str) or value not in info.context:
        raise ValueError(f"the array {value!r} is missing")
    return info.context.pop(value)


# In the JSON, an array is the name of its safetensors entry.
StoredArray = Annotated[NDArray[Any], PlainValidator(_resolve_array), PlainSerializer(_store_array)]


class Schema(BaseModel):
    """Field names are the stored keys, and field order is the stored order."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class SchemaOf[T](Protocol):
    """A `Schema` that converts to and from the runtime type `T`."""

    @classmethod
    def from_runtime(cls, value: T, /) -> Self: ...

    def to_runtime(self) -> T: ...


def serialize[T](schema_type: type[SchemaOf[T]], value: T, *, as_float16: bool = False) -> bytes:
    """Raise ValueError if `schema_type` would not restore every field of `value`."""
    schema = schema_type.from_runtime(value)
    _require_equal(value, schema.to_runtime(), type(value).__name__)
    assert isinstance(schema, Schema)
    arrays: dict[str, NDArray[Any]] = {}
    description = schema.model_dump_json(context=arrays, exclude_none=True).encode()
    if as_float16:
        arrays = {name: to_float16(array) for name, array in arrays.items()}
    return safetensors.numpy.save({**arrays, JSON_ENTRY: np.frombuffer(description, np.uint8)})


def deserialize[T](schema_type: type[SchemaOf[T]], data: bytes, *, as_float32: bool = False) -> T:
    """Raise SafetensorError for a corrupt container, and ValueError for a missing or unknown key or array."""
    arrays = safetensors.numpy.load(data)
    if (description := arrays.pop(JSON_ENTRY, None)) is None:
        raise ValueError(f"the entry {JSON_ENTRY!r} is missing")
    if as_float32:
        arrays = {name: to_float32(array) for name, array in arrays.items()}
    assert issubclass(schema_type, Schema)
    schema = schema_type.model_validate_json(description.tobytes(), strict=True, context=arrays)
    if arrays:
        raise ValueError(f"the arrays {sorted(arrays)} are unknown")
    return schema.to_runtime()


def _require_equal(original: Any, restored: Any, path: str) -> None:
    if original is restored:
        return
    if is_dataclass(original) and type(original) is type(restored):
        for field in fields(original):
            if field.compare:
                _require_equal(getattr(original, field.name), getattr(restored, field.name), f"{path}.{field.name}")
    elif isinstance(original, tuple | list) and len(original) == len(restored):
        for index, pair in enumerate(zip(original, restored, strict=True)):
            _require_equal(pair[0], pair[1], f"{path}[{index}]")
    elif not np.array_equal(original, restored):
        raise ValueError(f"this format version cannot store {path} = {original!r}; it would load as {restored!r}")
