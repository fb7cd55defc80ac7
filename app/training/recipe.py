"""The training recipe: the schema of its TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from app import resources
from app.engine.frontend.features import Subband
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.gmm.compensation import LEADING_DIRECTION_COUNT
from app.engine.gmm.em import EmTraining
from app.engine.gmm.map_adaptation import MapAdaptation
from app.errors import InvalidRecipeError

Relevance = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    """Field names are the recipe's released keys, independent of the engine's names."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class WindowSection(Section):
    shape: Literal["hann", "hamming"] = "hann"
    milliseconds: Literal[20, 25, 32] = 32
    step_milliseconds: float = Field(10, ge=5, le=20, multiple_of=0.5)

    def to_runtime(self) -> SpectrumConfig:
        return SpectrumConfig(self.shape, self.milliseconds, self.step_milliseconds)


class SubbandSection(Section):
    low_hz: NonNegativeInt
    high_hz: PositiveInt
    cepstra: PositiveInt
    deltas: NonNegativeInt = 0
    double_deltas: NonNegativeInt = 0
    pitch: bool = False
    normalize: bool = True
    weight: float = Field(1.0, gt=0, le=1000)

    @model_validator(mode="after")
    def _validate_counts(self) -> Self:
        band_count = self.to_runtime().select_bands(SpectrumConfig()).sum()  # no key changes the mel bands
        if not self.double_deltas <= self.deltas <= self.cepstra <= band_count:
            raise ValueError(
                f"double_deltas, deltas and cepstra must not decrease, nor exceed the {band_count} mel bands"
            )
        return self

    def to_runtime(self) -> Subband:
        return Subband(
            low_hz=self.low_hz,
            high_hz=self.high_hz,
            cepstrum_count=self.cepstra,
            delta_count=self.deltas,
            delta_delta_count=self.double_deltas,
            use_pitch=self.pitch,
            normalize=self.normalize,
            weight=self.weight,
        )


class CompensationSection(Section):
    method: Literal["compensated"]
    relevance: Relevance = 2
    directions: int = Field(320, ge=LEADING_DIRECTION_COUNT)


class MapSection(Section):
    method: Literal["map"]
    relevance: Relevance = 16
    adapt: tuple[Literal["weights", "means", "variances"], ...] = Field(("means",), min_length=1)

    def to_runtime(self) -> MapAdaptation:
        return MapAdaptation(self.relevance, self.adapt)


class EmSection(Section):
    method: Literal["em"]
    gaussians: int = Field(32, ge=1, le=512)
    passes: int = Field(10, ge=1, le=100)

    def to_runtime(self) -> EmTraining:
        return EmTraining(self.gaussians, self.passes)


class ArchitectureSection(Section):
    channels: tuple[PositiveInt, ...] = Field((16, 32, 32), min_length=1)
    time_strides: tuple[PositiveInt, ...] = (3, 1, 1)
    residual_blocks: tuple[NonNegativeInt, ...] = (0, 0, 1)
    width: int = Field(192, ge=4)
    temporal_blocks: NonNegativeInt = 4
    pooling_width: PositiveInt = 384
    embedding_size: int = Field(192, ge=2)

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if not len(self.channels) == len(self.time_strides) == len(self.residual_blocks):
            raise ValueError("channels, time_strides and residual_blocks need one value each for every stage")
        return self


class EncoderSection(Section):
    steps: NonNegativeInt
    batch_size: int = Field(192, ge=4, multiple_of=4)
    learning_rate: float = Field(0.004, gt=0, le=1)
    initial_model: str | None = None
    architecture: ArchitectureSection = ArchitectureSection()

    @model_validator(mode="after")
    def _validate_initial_model(self) -> Self:
        if self.initial_model is None and not self.steps:
            raise ValueError("steps = 0 keeps the encoder of initial_model, so it needs that key")
        if self.initial_model is not None and "architecture" in self.model_fields_set:
            raise ValueError("initial_model sets the architecture, so give only one of them")
        return self


class Recipe(Section):
    seed: NonNegativeInt = 0
    window: WindowSection = WindowSection()
    streams: tuple[SubbandSection, ...] = Field(min_length=1)
    vad_steps: int = Field(ge=100, multiple_of=100)
    segments: int = Field(6500, ge=100)
    augment: bool = True
    submodels: str = "sex"
    gaussians: PositiveInt
    em_passes: PositiveInt
    background: Literal["pooled", "average", "frame_max", "utterance_max"]
    voiceprints: CompensationSection | MapSection | EmSection = Field(discriminator="method")
    rule: Literal["vote", "mean", "calibrated"]
    frame_threshold: FiniteFloat | None = None
    scenes: int = Field(ge=20)
    encoder: EncoderSection | None = None

    @field_validator("submodels")
    @classmethod
    def _normalize_column_name(cls, column: str) -> str:
        return column.strip().casefold()

    @model_validator(mode="after")
    def _validate_encoder(self) -> Self:
        if self.encoder and self.rule != "calibrated":
            raise ValueError(f'an encoder needs rule = "calibrated", not "{self.rule}"')
        return self

    @model_validator(mode="after")
    def _validate_compensation(self) -> Self:
        if isinstance(self.voiceprints, CompensationSection):
            if not self.augment:
                raise ValueError('"compensated" is trained on simulated channels, so it needs augment = true')
            if self.gaussians * sum(section.cepstra for section in self.streams) < (
                minimum := 4 * LEADING_DIRECTION_COUNT
            ):
                raise ValueError(f'"compensated" needs gaussians times cepstra to be {minimum} or more')
        return self


def read_recipe(name_or_path: str) -> Recipe:
    """Read a bundled recipe by name, or a TOML file by path."""
    bundled = {path.stem: path for path in resources.MODELS_DIRECTORY.glob("*.toml")}
    path = bundled.get(name_or_path, Path(name_or_path))
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        reason = f"{error.strerror}. Give the path of a TOML file, or one of: {', '.join(sorted(bundled))}"
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text. Save it as UTF-8"
    except tomllib.TOMLDecodeError as error:
        reason = f"it is not valid TOML: {error}"
    except ValidationError as error:
        reason = _format_errors(error)
    raise InvalidRecipeError(f"The recipe {name_or_path} can't be used: {reason}.")


def _format_errors(error: ValidationError) -> str:
    # Pydantic reports an invalid item of `streams` a second time, as a tuple that is too short.
    details = [each for each in error.errors() if each["type"] != "too_short"] or error.errors()
    messages = {"union_tag_not_found": "the key method is missing"}
    texts = []
    for detail in details:
        message = messages.get(detail["type"], detail["msg"])
        if detail["type"] == "literal_error":
            message += f", not {detail['input']!r}"  # shows the quotation marks of a number written as a string
        texts.append(f"{'.'.join(map(str, detail['loc']))}: {message}".lstrip(": "))
    return "; ".join(texts)
