"""Typed, frozen configurations with their defaults, and the profiles."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from excode_utils.errors import InputError

MAX_CHARACTERS = 100_000  # in one text
DEFAULT_MODEL = "hinglish-minilm"
DEFAULT_SEED = 0
DEFAULT_SCALE: Final = "probability"
DEFAULT_TOLERANCE = 0.05
DEMO_PRECISION: Final = "full"  # so that the notebooks reproduce their saved outputs
BUILTIN_METHODS = ("lime", "shap")
METHODS = (
    *BUILTIN_METHODS,
    "lime-reference",
    "shap-reference",
    "lime-default",
    "shap-default",
    "leave-one-out",
    "integrated-gradients",
)


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is required")
    return value


def _convert_path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


type Integer = Annotated[int, BeforeValidator(_reject_boolean)]
type Number = Annotated[float, BeforeValidator(_reject_boolean)]
type Seed = Annotated[Integer, Field(ge=0, lt=2**31)]
type Count = Annotated[Integer, Field(ge=0, lt=2**31)]
type Limit = Annotated[Integer, Field(ge=1, lt=2**31)] | Literal["all"]
type Tolerance = Annotated[Number, Field(ge=0.001, le=1)]
# papermill passes a column index or a file name such as 2024 as a number.
type Name = Annotated[str, Field(coerce_numbers_to_str=True), BeforeValidator(_convert_path)]
type Precision = Literal["auto", "full"]
type Scale = Literal["probability", "log-odds"]


def _describe_error(error: ValidationError) -> str:
    """Describe the first invalid parameter. A union has one problem for each alternative."""
    first = error.errors()[0]
    causes = ", or ".join(
        problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        for problem in error.errors()
        if problem["loc"][:1] == first["loc"][:1]
    )
    if not first["loc"]:
        return f"{causes}."
    return f"Invalid `{first['loc'][0]}` {first['input']!r}: {causes}."


class Config(BaseModel):
    """An immutable, validated set of parameters. An invalid value raises `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, **parameters: Any) -> None:
        try:
            super().__init__(**parameters)
        except ValidationError as error:
            raise InputError(_describe_error(error)) from None

    @classmethod
    def select_from(cls, values: Mapping[str, object]) -> Self:
        """Build the configuration from those of `values` that it has fields for."""
        return cls(**{name: values[name] for name in cls.model_fields if name in values})

    @classmethod
    def get_defaults(cls) -> dict[str, object]:
        """Return each parameter's default."""
        return {name: field.default for name, field in cls.model_fields.items()}


class ExplanationConfig(Config):
    """The settings that determine a text's word weights; see docs/api.md."""

    seed: Seed = DEFAULT_SEED
    scale: Scale = DEFAULT_SCALE
    tolerance: Tolerance = DEFAULT_TOLERANCE
    precision: Precision = "auto"
    max_evaluations: Integer | None = Field(default=None, ge=2)
    unit: Literal["word", "sentence"] = "word"


class Hyperparameters(Config):
    """The hyperparameters that a study and a single training stage share; see docs/api.md."""

    epochs: Integer = Field(default=4, ge=1, le=1000)
    learning_rate: Number = Field(default=1e-4, ge=1e-9, le=1)
    batch_size: Integer = Field(default=16, ge=1, le=65536)
    dropout: Number = Field(default=0.0, ge=0, le=0.9)
    layer_decay: Number = Field(default=1.0, ge=0.1, le=1)
    averaging: Number = Field(default=0.0, ge=0, le=0.9999)
    lora_rank: Integer = Field(default=0, ge=0, le=1024)


class TrainingConfig(Hyperparameters):
    """The settings of one training stage."""

    seed: Seed = DEFAULT_SEED
    precision: Precision = "auto"


# The classes below hold the notebooks' parameters. A run directory fills in the default of any
# parameter that it has not recorded, so a new parameter's default must preserve the results.


class DataConfig(Config):
    """The parameters of `01_data`."""

    data: Name = "sample"
    text_column: Name = ""
    label_column: Name = ""
    split_column: Name = ""
    id_column: Name = ""
    tagger: Literal["ours", "glove", "corpus"] = "ours"
    glove: Name = ""
    seed: Seed = DEFAULT_SEED


class ModelConfig(Hyperparameters):
    """The parameters of `02_finetune`."""

    model: Name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    label_map: Name = ""
    pretraining_steps: Count = 0
    pretraining_data: Name = ""
    related_data: Name = ""
    extra_data: Name = ""
    precision: Precision = DEMO_PRECISION

    @model_validator(mode="after")
    def _reject_pretraining_with_lora(self) -> Self:
        if self.lora_rank and self.pretraining_steps:
            raise ValueError(
                "`lora_rank` and `pretraining_steps` cannot both be above 0, because an adapter"
                " needs an unchanged base model"
            )
        return self


class AttributionConfig(Config):
    """The parameters of `03_lime` and `04_shap`."""

    limit: Limit = 15
    scale: Scale = DEFAULT_SCALE
    tolerance: Tolerance = 0.15
    precision: Precision = DEMO_PRECISION


class ControlConfig(Config):
    """The parameters of `07_faithfulness`."""

    control_limit: Limit = 5


class VerdictConfig(Config):
    """The parameters of `06_code_mixing`."""

    log_odds_limit: Count = 0
    package_limit: Count = 0
    interaction_limit: Count = 15


class ErrorAnalysisConfig(Config):
    """The parameters of `08_error_analysis`."""

    error_limit: Limit = 8
    spelling_limit: Limit = 50
    spelling_variants: Name = ""


class SessionConfig(Config):
    """The notebook parameters that affect no stored result."""

    out: Name = "../runs/demo"
    cluster: Name = ""
    shards: Name = ""
    text: str = "Phone ka camera accha nahi hai!"
    long_text: str = "Gaane mast the lekin story bilkul bakwas aur acting weak"


class StudyConfig(
    SessionConfig,
    ErrorAnalysisConfig,
    VerdictConfig,
    ControlConfig,
    AttributionConfig,
    ModelConfig,
    DataConfig,
):
    """Every parameter of the notebooks; see docs/api.md."""


# The defaults above keep the demo short and reproducible. These replace them in any other study.
FULL_STUDY_DEFAULTS: dict[str, object] = {
    "precision": "auto",
    "limit": 30,
    "tolerance": DEFAULT_TOLERANCE,
    "error_limit": 20,
    "spelling_limit": 100,
}

_ADAPTER_RECIPE = {
    "data": "sail2017",
    "related_data": "sentimix",
    "batch_size": 32,
    "averaging": 0.99,
    "precision": "full",
}

# Each profile's differences from the defaults.
PROFILES: dict[str, dict[str, object]] = {
    "demo": {},
    "paper": {
        "data": "sail2017",
        "tagger": "glove",
        "model": "hinglish-xlmr",
        # The training parameters take effect when `model` is replaced by an encoder.
        "pretraining_steps": 600,
        "pretraining_data": "sentimix",
        "related_data": "sentimix",
        "epochs": 3,
        "learning_rate": 6e-5,
        "layer_decay": 0.85,
        "averaging": 0.995,
        "batch_size": 32,
        "precision": "auto",
        "limit": "all",
        "control_limit": 150,
        "interaction_limit": 200,
        "spelling_limit": "all",
    },
    # The recipes of adapters; see docs/classifier.md.
    "hinglish-minilm": _ADAPTER_RECIPE
    | {"extra_data": "sample,contrast", "lora_rank": 32, "epochs": 3, "learning_rate": 5e-4},
    "hinglish-xlmr": _ADAPTER_RECIPE
    | {
        "model": "FacebookAI/xlm-roberta-base",
        "lora_rank": 16,
        "epochs": 3,
        "learning_rate": 1.5e-4,
    },
}
