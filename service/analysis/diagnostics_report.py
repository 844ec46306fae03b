"""What the diagnostics say. A figure that does not apply is null, and its `advice` says why."""

from pydantic import BaseModel, Field


class Finding(BaseModel):
    concern: bool | None = Field(default=None, description="Whether to act on it; null where it does not apply.")
    advice: str


class ConditionNumber(Finding):
    value: float | None = Field(default=None, description="Of the independent terms in the data's own units.")
    scaled: float | None = Field(default=None, description="Of the same terms as z-scores, which `advice` goes by.")


class TermInflation(BaseModel):
    term: str
    value: float | None = Field(description="Null for a term that depends on earlier ones.")


class VarianceInflation(Finding):
    terms: list[TermInflation] = []


class Normality(Finding):
    statistic: float | None = Field(default=None, description="Jarque-Bera.")
    p_value: float | None = None
    skewness: float | None = None
    kurtosis: float | None = Field(default=None, description="3 for a normal distribution.")


class BreuschPagan(Finding):
    statistic: float | None = Field(default=None, description="Koenker's form, which does not assume normal errors.")
    df: int | None = None
    p_value: float | None = None


class DurbinWatson(Finding):
    statistic: float | None = Field(default=None, description="In the dataset's row order; 2 means no correlation.")


class InfluentialRow(BaseModel):
    row: int = Field(description="Among the dataset's data rows, from 1.")
    residual: float
    leverage: float | None = None
    studentized_residual: float | None = Field(default=None, description="Against the scale of the other rows.")
    cooks_distance: float | None = None


class Influence(Finding):
    rows: list[InfluentialRow] = []


class FamilyChoice(Finding):
    solver: str | None = Field(default=None, description="One that would suit the target better.")


class Linearity(Finding):
    terms: list[str] = Field(default=[], description="Those with which the residuals bend, the strongest first.")


class Diagnostics(BaseModel):
    rows: int = Field(description="The rows that the model was fitted on.")
    condition_number: ConditionNumber
    variance_inflation: VarianceInflation
    normality: Normality
    breusch_pagan: BreuschPagan
    durbin_watson: DurbinWatson
    influence: Influence
    family: FamilyChoice
    linearity: Linearity
