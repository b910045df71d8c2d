"""The steps of a study, one for each notebook, and their dependencies."""

from dataclasses import dataclass

from excode_utils.config import (
    AttributionConfig,
    Config,
    ControlConfig,
    DataConfig,
    ErrorAnalysisConfig,
    ModelConfig,
    VerdictConfig,
)

DATA_STEP, MODEL_STEP = "01_data", "02_finetune"
ATTRIBUTION_STEPS = {"lime": "03_lime", "shap": "04_shap"}
MAELOSD_STEP, CONTROL_STEP = "05_maelosd", "07_faithfulness"
COLUMN_PARAMETERS = ("text_column", "label_column", "split_column", "id_column")


@dataclass(frozen=True)
class Step:
    """The type of a step's own parameters, and the steps whose results it reads."""

    config_type: type[Config]
    dependencies: tuple[str, ...] = ()


# In execution order. A new notebook needs only an entry here.
STEPS = {
    DATA_STEP: Step(DataConfig),
    MODEL_STEP: Step(ModelConfig, (DATA_STEP,)),
    **dict.fromkeys(ATTRIBUTION_STEPS.values(), Step(AttributionConfig, (MODEL_STEP,))),
    MAELOSD_STEP: Step(Config, tuple(ATTRIBUTION_STEPS.values())),
    "06_code_mixing": Step(VerdictConfig, (MAELOSD_STEP,)),
    CONTROL_STEP: Step(ControlConfig, (MAELOSD_STEP,)),
    "08_error_analysis": Step(ErrorAnalysisConfig, tuple(ATTRIBUTION_STEPS.values())),
}


def get_lineage(step: str) -> list[str]:
    """Return the transitive dependencies of `step` in execution order, and then `step`."""
    names = {step}.union(*map(get_lineage, STEPS[step].dependencies))
    return [name for name in STEPS if name in names]


def writes_report(step: str) -> bool:
    """Return whether `step` ends by writing the report, as all do from notebook 5 on."""
    return list(STEPS).index(step) >= list(STEPS).index(MAELOSD_STEP)
