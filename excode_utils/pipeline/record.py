"""`study.json`: the parameters and inputs that produced a run directory's files."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Self

from pydantic import BaseModel, JsonValue

from excode_utils.atomic_io import write_atomically
from excode_utils.config import Config, TrainingConfig
from excode_utils.errors import InputError
from excode_utils.pipeline.steps import STEPS, get_lineage

FORMAT = 2
RECORD_FILE = "study.json"
REPORT_FILE = "report.html"


def compute_hash(*parts: object) -> str:
    """Return a short hash of JSON values and data frames. Stored runs depend on its values."""
    text = json.dumps(parts, sort_keys=True, default=lambda table: table.to_csv(index=False))
    return sha256(text.encode()).hexdigest()[:16]


class Inputs(BaseModel):
    """What determines a result: parameter values, and the hashes of data and models."""

    parameters: dict[str, JsonValue] = {}
    hashes: dict[str, str] = {}

    def find_differences(self, other: Inputs, config_type: type[Config]) -> list[str]:
        """Return the names of the inputs that differ. An absent parameter has its default."""
        defaults = config_type.get_defaults()
        pairs: list[tuple[dict, dict]] = [
            (defaults | self.parameters, defaults | other.parameters),
            (self.hashes, other.hashes),
        ]
        names = [name for a, b in pairs for name in a | b if a.get(name) != b.get(name)]
        return list(dict.fromkeys(names))


class ModelRecord(Inputs):
    """The inputs of a model. `name` is its directory while it is in use, such as `related`."""

    name: str

    def matches(self, other: ModelRecord) -> bool:
        """Return whether both records describe the same model."""
        return self.name == other.name and not self.find_differences(other, TrainingConfig)


class StepRecord(Inputs):
    """A step's inputs and outputs.

    Attributes:
        files: The paths that the step wrote, relative to the run directory.
        models: The models that the step produces.
        classifier_hash: The hash of the classifier whose weights the step saved.
        notes: The controls that were skipped, and why.
    """

    files: list[str] = []
    models: list[ModelRecord] = []
    classifier_hash: str = ""
    notes: list[str] = []
    done: bool = False
    versions: dict[str, str] = {}


class RunRecord(BaseModel):
    """The content of `study.json`. `models` is keyed by path, relative to the run directory."""

    format: int = FORMAT
    steps: dict[str, StepRecord] = {}
    models: dict[str, ModelRecord] = {}

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the record of a run directory of the current format."""
        path = directory / RECORD_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValueError as error:
            raise build_damage_error(path) from error

    def write(self, directory: Path) -> None:
        """Write the record atomically."""
        with write_atomically(directory / RECORD_FILE) as temporary_path:
            temporary_path.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    def is_done(self, step: str) -> bool:
        """Return whether `step` has run to its end with its recorded inputs."""
        return step in self.steps and self.steps[step].done

    def shares_inputs(self, other: RunRecord, *steps: str) -> bool:
        """Return whether both records have `steps` and their dependencies, with equal inputs."""
        return all(
            name in self.steps
            and name in other.steps
            and not self.steps[name].find_differences(other.steps[name], STEPS[name].config_type)
            for step in steps
            for name in get_lineage(step)
        )


def build_damage_error(path: Path) -> InputError:
    """Return the error for a record that cannot be parsed."""
    return InputError(f"{path} is damaged: restore it, or choose another --out.")


def read_format(directory: Path) -> int:
    """Return a run directory's format version.

    Raises:
        InputError: The record is damaged, or a later release wrote it.
    """
    path = directory / RECORD_FILE
    try:
        version = json.loads(path.read_bytes())["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise build_damage_error(path) from error
    if version not in range(1, FORMAT + 1):
        raise InputError(f"{directory} has format {version}: upgrade ExCode-Mixed to open it.")
    return version
