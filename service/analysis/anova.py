"""Type II Wald tests: each effect as a whole, after all the others but those that contain it."""

from collections import defaultdict
from typing import Literal

from pydantic import BaseModel, Field

from service.errors import Invalid
from service.features.uncentre import Uncentring
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.numerics.inference import wald_p_value, wald_statistic


class TermTest(BaseModel):
    term: str = Field(description="As a formula writes it, such as `district` or `area:district`.")
    df: int | float = Field(
        description="How many of its coefficients are tested; of a smooth, how many they are worth."
    )
    statistic: float | None = Field(description="Null if it has none, or more than its clusters can test.")
    p_value: float | None


class Anova(BaseModel):
    test: Literal["F", "chi_squared"]
    df_residual: float | None = Field(description="The denominator's degrees of freedom in an F test.")
    items: list[TermTest]


def anova(model: FittedModel) -> Anova:
    linear, spec = model.estimator, model.spec
    if not isinstance(linear, Linear) or linear.root is None:
        reason = (isinstance(linear, Linear) and model.report.why_no_standard_errors()) or (
            "They need one fit of least squares, two-class logistic or a family, with no penalty and more rows than "
            "terms."
        )
        raise Invalid(
            "no_tests", f"This model ({model.report.solver}) has no p-values, so its terms cannot be tested. {reason}"
        )
    # In the data's own units: that x has no effect means something else once x² is centred.
    uncentring = Uncentring(model.encoder, {})
    estimates, root = uncentring.apply(linear.coefficients), uncentring.apply(linear.root)
    testable = {entry.term for entry in model.report.coefficients if entry.p_value is not None}
    terms = [[at for at in each if spec.names[at] in testable] for each in spec.effect_terms]
    variables = [{at for component in effect for at in component.variables} for effect in spec.effects]
    having = defaultdict(set)
    for index, each in enumerate(variables):
        for variable in each:
            having[variable].add(index)

    items, smooths = [], {smooth.term: smooth for smooth in model.report.smooths}
    for effect, tested, own in zip(spec.effects, terms, variables, strict=True):
        if smooth := smooths.get(spec.effect_name(effect)):
            items.append(TermTest.model_validate(smooth, from_attributes=True))
            continue
        containing = sorted(set.intersection(*(having[variable] for variable in own)))
        given = [at for other in containing if variables[other] > own for at in terms[other]]
        statistic = wald_statistic(estimates, root, tested, given) if tested else None
        p_value = None if statistic is None else wald_p_value(statistic, len(tested), linear.df)
        if statistic is not None and linear.df is not None:
            statistic /= len(tested)
        items.append(TermTest(term=spec.effect_name(effect), df=len(tested), statistic=statistic, p_value=p_value))
    return Anova(test="chi_squared" if linear.df is None else "F", df_residual=linear.df, items=items)
