"""What a model says about itself."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from service.errors import Notice

Scalar = float | str
"""A real number, or a complex one as text such as `2+1.1j`."""
KeyValue = str | bool | int | float
"""A group's value in one of the `group_by` columns. A date is ISO text."""
FIGURES = ("estimate", "std_error", "statistic", "p_value", "lower", "upper")
"""A coefficient's numbers."""


# A dataclass, since a wide model makes tens of thousands, and a pydantic model takes five times as long to make.
@dataclass(slots=True)
class Coefficient:
    term: str
    label: Annotated[str | None, Field(description="The class, in a model of more than two classes.")]
    estimate: Annotated[Scalar | None, Field(description="Null for a term that depends on earlier ones.")]
    std_error: float | None = None
    statistic: float | None = None
    p_value: float | None = None
    lower: float | None = None
    upper: float | None = None


class SmoothEffect(BaseModel):
    """A curve, a category's shrunk levels, or a pair. The `effect` plot draws it."""

    term: str
    features: list[str]
    kind: Literal["none", "straight", "curve", "levels", "pair"] = Field(description="`none` has faded out.")
    importance: float = Field(description="Its standard deviation over the training rows, on the link's scale.")
    edf: float = Field(description="Its effective degrees of freedom.")
    df: float = Field(description="Those of its test.")
    statistic: float | None = Field(description="F or χ², as in /anova, that it is zero everywhere. Null for a pair.")
    p_value: float | None


class Importance(BaseModel):
    feature: str
    importance: float = Field(description="The standard deviation of its contribution, on the link's scale.")


@dataclass(slots=True)
class CommonCoefficient(Coefficient):
    spread: Annotated[float | None, Field(description="Its standard deviation between groups.")] = None


class ConfusionMatrix(BaseModel):
    labels: list[str]
    counts: list[list[int]] = Field(description="A row for each actual label, a column for each predicted.")


class Metrics(BaseModel):
    """A figure that is undefined, or not valid for the solver, is null."""

    rows: int
    rss: float | None = None
    mse: float | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    r2_kind: Literal["centred", "uncentred"] | None = None
    adjusted_r2: float | None = None
    within_r2: float | None = Field(default=None, description="With `absorb`: of what the effects alone would leave.")
    sigma: float | None = None
    df_residual: float | None = None
    f_statistic: float | None = None
    f_p_value: float | None = None
    deviance: float | None = Field(default=None, description="Of a likelihood fit: the weighted sum over these rows.")
    null_deviance: float | None = Field(default=None, description="With the intercept and the offset alone.")
    dispersion: float | None = Field(default=None, description="Pearson's χ² over `df_residual`; 1 for a classifier.")
    aic: float | None = None
    bic: float | None = None
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    precision: float | None = Field(
        default=None, description="Of two classes: the share right when it says the second."
    )
    recall: float | None = Field(default=None, description="The share of the second class that it finds.")
    brier: float | None = Field(default=None, description="The mean squared error of that class's probability.")
    confusion_matrix: ConfusionMatrix | None = None
    coverage: float | None = Field(default=None, description="The share of rows inside their 95% prediction interval.")
    naive_rmse: float | None = Field(default=None, description="Of a time series: the better naive forecast's `rmse`.")
    naive: Literal["plain", "seasonal", "mixed"] | None = Field(
        default=None, description="Which that is: the last value, the one a season before, or it differs by group."
    )


class TableMetrics(Metrics):
    """A model's metrics on a table, in the target's own units."""

    rows_dropped: int = Field(
        description="Rows not scored: a value is missing, the weight is 0, or it is not estimable."
    )
    rows_excluded: int = Field(default=0, description="Rows that the model's `where` left out.")


class HorizonMetrics(Metrics):
    """A time series' backtest over all steps up to its horizon. /backtest lists the rows."""

    steps: int = Field(description="The furthest step that was scored: the `horizon`, or less in a short series.")


class ModelMetrics(BaseModel):
    train: Metrics | None = Field(default=None, description="Null for coefficients imported by hand.")
    test: Metrics | None = None
    horizon: HorizonMetrics | None = None
    ungrouped: Metrics | None = Field(
        default=None, description="With `group_by` and validation: `test` for one model of all the groups' rows."
    )


class GroupFailure(BaseModel):
    group: dict[str, KeyValue]
    code: str
    reason: str


class TermSummary(BaseModel):
    """A term's estimates across the groups that have one."""

    term: str
    label: str | None = None
    groups: int
    minimum: float
    lower_quartile: float
    median: float
    upper_quartile: float
    maximum: float


class GroupsSummary(BaseModel):
    """/groups and /coefficients list them all."""

    by: list[str] = Field(description="The key columns, which each row to predict must have beside the features.")
    count: int
    fitted: int
    failed: int
    failures: list[GroupFailure] = Field(description="The first 20.")
    terms: list[TermSummary] = Field(description="The first 100.")
    common: list[CommonCoefficient] | None = Field(
        default=None, description="With `pool`: what the groups' coefficients shrink towards, and a new group gets."
    )
    correlations: list[list[float | None]] | None = Field(
        default=None, description="With `pool`: of those coefficients between groups; null where one has no spread."
    )

    def __str__(self) -> str:
        return f"{self.fitted:,} of {self.count:,} fitted, by {', '.join(self.by)}"


class DroppedFeature(BaseModel):
    feature: str
    beside: str = Field(description="The feature that was kept in its place.")
    correlation: float


class Comparison(BaseModel):
    """The new request and the live version's, fitted and scored on the same split."""

    metric: Literal["rmse", "mae", "pinball", "deviance", "log_loss", "brier", "accuracy"]
    rows: int
    candidate: float
    live: float
    better: bool = Field(description="A tie goes to the new version.")


class LossHistory(BaseModel):
    """Long runs are thinned; `iterations` says which steps were kept."""

    iterations: list[int]
    loss: list[float]


class TimeAxis(BaseModel):
    """A time series' calendar. Times are ISO dates on its clock, or whole numbers; with groups, those of any group."""

    column: str
    step: str = Field(examples=["trading day", "15 minutes"])
    season: int = Field(description="The steps in a cycle; 1 for none.")
    first: str | int
    last: str | int
    next: str | int

    def __str__(self) -> str:
        return f"{self.column}, by {self.step} from {self.first} to {self.last}; season {self.season}"


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    solver: str = Field(description="The solver that ran; for `auto`, the route that it took.")
    task: Literal["regression", "classification"] = "regression"
    target: str
    formula: str | None = None
    where: str | None = None
    equation: str | None = Field(
        default=None, description="Of a time series with no formula: what was chosen, rounded."
    )
    time: TimeAxis | None = None
    features: list[str]
    absorbed: dict[str, int] = Field(default={}, description="The features that are absorbed, and their levels.")
    classes: list[str] | None = None
    options: dict[str, Any] = Field(default={}, description="The solver's options, as used or chosen.")
    coefficients: list[Coefficient]
    smooths: list[SmoothEffect] = Field(default=[], description="In place of their coefficients; the largest first.")
    importance: list[Importance] = Field(
        default=[], description="With `smooths`: the features, by how much they move the prediction."
    )
    groups: GroupsSummary | None = Field(default=None, description="With `group_by`, in place of `coefficients`.")
    metrics: ModelMetrics
    fitted_on: Literal["all_rows", "training_rows"] | None = Field(
        default=None, description="Which of the dataset's usable rows gave the final coefficients."
    )
    rows_dropped: int = 0
    rows_excluded: int = Field(default=0, description="Rows that `where` left out. They are not among those dropped.")
    dropped_features: list[DroppedFeature] = []
    imputed: dict[str, Scalar] = Field(default={}, description="What stands in for a missing value.")
    iterations: int | None = None
    loss_history: LossHistory | None = None
    comparison: Comparison | None = None
    warnings: list[Notice] = []

    def why_no_standard_errors(self) -> str | None:
        """The reason, where the solver has standard errors and this fit does not."""
        return next((notice.message for notice in self.warnings if notice.code == "no_standard_errors"), None)
