"""What a user asks of a fit."""

from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    TypeAdapter,
    ValidationError,
    create_model,
    model_serializer,
    model_validator,
)

from service.errors import Invalid, listed, quoted
from service.evaluation.splits import Validation
from service.model.estimators.series.backtest import MOST_HORIZON
from service.model.estimators.series.rows import Aggregate
from service.model.fitted import FittedModel
from service.numerics.calendars.calendar import STEP_PATTERN
from service.numerics.solvers.registry import SOLVERS
from service.tabular.schema import TableInfo

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

ModelName = Annotated[
    str,
    Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$",
        max_length=100,
        description="Letters, digits, `_`, `.` and `-`. A name in use gets a new version.",
    ),
]


def _every_option() -> dict[str, Any]:
    """One flat object reads better in a generated SDK than a union of fifteen."""
    types: dict[str, Any] = {}
    takers: dict[str, dict[str, list[str]]] = {}
    for solver in SOLVERS.values():
        for option in fields(solver.options):
            types.setdefault(option.name, get_type_hints(solver.options)[option.name])
            takers.setdefault(option.name, {}).setdefault(option.metadata["description"], []).append(solver.name)
    return {
        name: (
            types[name] | None,
            Field(None, description="\n\n".join(f"{', '.join(who)}: {text}" for text, who in uses.items())),
        )
        for name, uses in takers.items()
    }


class _Options(BaseModel):
    model_config = STRICT

    @model_serializer(mode="wrap")
    def _given_only(self, dump: Any):  # type: ignore[no-untyped-def]  # a return type would replace the schema
        return {name: value for name, value in dump(self).items() if value is not None}


if TYPE_CHECKING:
    SolverName = str
    SolverOptions = _Options
else:
    SolverName = Literal[tuple(SOLVERS)]
    SolverOptions = create_model(
        "SolverOptions", __base__=_Options, __doc__="Each solver takes its own few.", **_every_option()
    )


_SHORTHAND = ("target", "features", "exclude", "degree", "interactions", "categorical", "intercept")


class FitRequest(BaseModel):
    model_config = STRICT | ConfigDict(
        json_schema_extra={"examples": [{"name": "stock", "dataset": "prices", "target": "price"}]}
    )

    name: ModelName
    dataset: str = Field(description="An id, or a name for the newest upload of that name.")
    target: str | None = Field(default=None, description="The column to predict. Give this or `formula`.")
    formula: str | None = Field(
        default=None,
        description="The target and the terms as in R, such as `log(price) ~ log(area) + ns(year, df=4) + district`.",
    )
    where: str | None = Field(
        default=None,
        description="A condition on rows, such as `claims > 0 & region != 'north'`. It holds wherever the model learns "
        "or is scored.",
    )
    features: list[str] | None = Field(default=None, description="By default, every other column that describes a row.")
    exclude: list[str] = Field(default=[], description="Columns to leave out of the default features.")
    solver: SolverName = "auto"
    options: SolverOptions = Field(default_factory=SolverOptions)
    intercept: bool = True
    degree: int = Field(default=1, ge=1, le=30, description="Powers of each numeric feature.")
    interactions: bool = Field(default=False, description="Add the product of each pair of features.")
    categorical: list[str] = Field(default=[], description="Numeric columns to treat as categories.")
    absorb: list[str] = Field(
        default=[],
        max_length=8,
        description="Columns whose levels each get an effect that is fitted but not listed. For least squares.",
    )
    time: str | Annotated[list[str], Field(min_length=1, max_length=6)] | None = Field(
        default=None,
        description="The column that orders the rows: dates or whole numbers. Or several that make a date, such as "
        '`["date", "hour"]`. It makes the model a time series, which uses only the `features` that are named.',
    )
    step: str | None = Field(
        default=None,
        pattern=STEP_PATTERN,
        description="With `time`: `hour`, `day`, `week`, `month`, `quarter`, `year`, or such as `15 minutes`. By "
        "default, from the rows.",
    )
    aggregate: Aggregate | None = Field(
        default=None,
        description="With `time`, makes each step of all its rows. For `sum` and `count`, a step without rows is zero. "
        "`count` needs no `target`.",
    )
    window: int | None = Field(
        default=None, ge=6, le=10**9, description="With `time`, keep only the last so many steps."
    )
    season: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="With `time`, the steps in a cycle. By default, from the dates' spacing.",
    )
    horizon: int | None = Field(
        default=None,
        ge=1,
        le=MOST_HORIZON,
        description="With `time`, the steps ahead for which it is chosen and backtested. The default suits the step.",
    )
    holidays: str | None = Field(
        default=None,
        max_length=40,
        description="With `time` and no formula: a country, or a part of one, whose public holidays have effects.",
        examples=["US", "DE-BY"],
    )
    group_by: list[str] = Field(
        default=[], max_length=8, description="Columns: one fit for each of their combinations, all in one version."
    )
    pool: bool = Field(
        default=False,
        description="With `group_by`: groups borrow strength from each other, and a new group gets the common fit.",
    )
    weights: str | None = Field(default=None, description="A column of row weights, as in R's `lm`.")
    standardize: bool = Field(default=True, description="Penalties, steps and distances work on z-scores.")
    max_correlation: float | None = Field(
        default=None, gt=0, lt=1, description="Of two features correlated above this, drop the later."
    )
    missing: Literal["drop", "impute", "error"] = "drop"
    validation: Validation | None = None
    promote: StrictBool | Literal["if_better"] | None = Field(
        default=None,
        description="Whether the new version becomes `live`. By default it does, unless it is plainly no replacement.",
    )

    @property
    def time_columns(self) -> tuple[str, ...]:
        return (self.time,) if isinstance(self.time, str) else tuple(self.time or ())

    @model_validator(mode="after")
    def _one_way_to_state_terms(self) -> Self:
        # Generated clients send every default, so only another value counts as given.
        given = [name for name in _SHORTHAND if getattr(self, name) != FitRequest.model_fields[name].default]
        if self.formula is not None and given:
            raise ValueError(f"`formula` states the target and the terms, so it takes no `{given[0]}`")
        if self.formula is None and self.target is None and self.aggregate != "count":
            raise ValueError("give `target` or `formula`")
        for name in ("season", "step", "aggregate", "window", "horizon", "holidays") if self.time is None else ():
            if getattr(self, name) is not None:
                raise ValueError(f"`{name}` needs `time`")
        if self.pool and not self.group_by:
            raise ValueError("`pool` needs `group_by`")
        if self.features is not None and self.exclude:
            raise ValueError("`exclude` is for the default features, so it takes no `features`")
        return self


def request_of(model: FittedModel, info: TableInfo) -> FitRequest:
    """What a model was fitted with, for a table like this: its default features named outright, and its kind kept."""
    request, report, target = FitRequest.model_validate(model.request), model.report, info.find(model.target.name)
    if request.solver == "auto" and not model.classes and not request.time:
        # `auto` goes by the data, and takes a target of 0 and 1 for a chance.
        is_unit = bool(target and target.range and (target.range.minimum, target.range.maximum) == (0, 1))
        if (report.solver == "binomial") != is_unit:
            request = request.model_copy(update={"solver": "qr" if is_unit else "binomial"})
    if request.formula is not None:
        return request
    own = [name for name in report.features if name not in report.absorbed]
    features = [*own, *(entry.feature for entry in report.dropped_features)]
    codes = [f.name for f in model.schema.inputs if f.level_type == "number" and f.name in own and not request.features]
    named = {
        "features": request.features or features,
        "categorical": list(dict.fromkeys([*request.categorical, *codes])),
    }
    return request.model_copy(update=named | {"exclude": []})


def solver_options(solver: str, given: dict[str, Any]) -> Any:
    """The solver's own options object."""
    kind = SOLVERS[solver].options
    known = [option.name for option in fields(kind)]
    for name in given.keys() - known:
        raise Invalid("unknown_option", f"The solver {solver} has no option {quoted(name)}. It takes {listed(known)}.")
    try:
        return options_adapter(solver).validate_python(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(["options", *(str(part)[:60] for part in first["loc"])])
        raise Invalid("invalid_option", f"{place}: {first['msg']}.") from None


@cache
def options_adapter(solver: str) -> TypeAdapter[Any]:
    return TypeAdapter(SOLVERS[solver].options)
