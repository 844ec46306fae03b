"""What is asked about a model's effects, and the answer. It imports nothing heavy."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from service.errors import Notice
from service.model.prediction import LEVEL, Interval
from service.model.report import KeyValue

Values = dict[str, float | str | bool | None]


class OverRows(BaseModel):
    """The rows to average over."""

    dataset: str | None = Field(default=None, description="An id or a name. Default: the rows that were fitted.")
    where: str | None = Field(default=None, description="A condition on the rows, as in a fit.")
    by: list[str] = Field(
        default=[], max_length=8, description="An item for each combination of these columns' values."
    )
    weighted: bool = Field(default=False, description="Count each row by the model's `weights`, rather than once.")
    level: float = Field(default=LEVEL, gt=0, lt=1, description="The coverage of `lower` and `upper`.")


class FeaturesQuery(OverRows):
    feature: list[str] = Field(default=[], description="Only these. Default: all but those of over 100 levels.")


class ScenarioRequest(OverRows):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{}]})

    set: Values = Field(default={}, description='Values that every row is given, such as `{"treated": 1}`.')
    versus: Values | Literal["actual"] | None = Field(
        default=None, description='What to subtract: the prediction with other values, as in `set`, or `"actual"`.'
    )
    sum: bool = Field(default=False, description="The total over the rows, in place of their mean.")
    interval: Interval = Field(default="confidence", description="`prediction` adds the rows' own noise.")

    @field_validator("versus", mode="before")
    @classmethod
    def _is_a_scenario(cls, given: object) -> object:
        if not (given is None or given == "actual" or isinstance(given, dict)):
            raise ValueError('it must be an object of features and their values, or "actual"')
        return given


class Effect(BaseModel):
    feature: str | None = None
    level: str | None = Field(default=None, description="Null for a slope, which is per unit; of a date, per day.")
    baseline: str | None = Field(default=None, description="What `level` is compared with.")
    label: str | None = Field(default=None, description="Of a classifier: the class whose probability this is.")
    group: dict[str, KeyValue | None] | None = Field(default=None, description="With `by`.")
    estimate: float | None = Field(description="Null where the fit cannot determine it. A warning says why.")
    std_error: float | None = Field(description="This and the rest are null for a model without standard errors.")
    lower: float | None
    upper: float | None
    p_value: float | None = Field(description="Of the hypothesis that it is zero.")
    rows: int


class Effects(BaseModel):
    items: list[Effect]
    rows_dropped: int = Field(description="Rows that do not count: a value is missing, or their group has no fit.")
    withheld: int = Field(description="How many groups of `by` are left out for a `read` key, as of under 5 rows.")
    warnings: list[Notice]
