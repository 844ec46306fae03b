"""Type II Wald tests: each effect as a whole, after all the others but those that contain it."""

from collections import defaultdict
from typing import Literal

from pydantic import BaseModel, Field

from service.errors import Invalid, listed, quoted
from service.features.spec import ModelSpec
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


def anova(model: FittedModel, together: str | None = None) -> Anova:
    """A test of each term or, given a list of some with commas between, one test of those `together`."""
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

    names, smooths = list(map(spec.effect_name, spec.effects)), {smooth.term: smooth for smooth in model.report.smooths}

    def test(effects: list[int]) -> TermTest:
        name = ", ".join(names[at] for at in effects)
        if name in smooths:
            return TermTest.model_validate(smooths[name], from_attributes=True)
        for smooth in smooths.keys() & {names[at] for at in effects}:
            raise Invalid(
                "no_tests", f"{quoted(smooth)} is a smooth, which is tested only on its own. This asks for {name}."
            )
        containing = {
            other
            for own in map(variables.__getitem__, effects)
            for other in set.intersection(*(having[variable] for variable in own))
            if variables[other] > own
        }
        tested, given = ([at for e in some for at in terms[e]] for some in (effects, sorted(containing - set(effects))))
        statistic = wald_statistic(estimates, root, tested, given) if tested else None
        p_value = None if statistic is None else wald_p_value(statistic, len(tested), linear.df)
        if statistic is not None and linear.df is not None:
            statistic /= len(tested)
        return TermTest(term=name, df=len(tested), statistic=statistic, p_value=p_value)

    items = (
        [test([at]) for at in range(len(names))]
        if together is None
        else [test(_named(together, names, variables, spec))]
    )
    return Anova(test="chi_squared" if linear.df is None else "F", df_residual=linear.df, items=items)


def _named(text: str, names: list[str], variables: list[set[int]], spec: ModelSpec) -> list[int]:
    """The effects in a list of their names. A feature that is no term itself stands for all those made from it."""

    def bare(name: str) -> frozenset[str]:
        return frozenset(name.replace(" ", "").split(":"))

    places, chosen, name = {bare(name): at for at, name in enumerate(names)}, set[int](), ""
    for piece in filter(str.strip, text.split(",")):
        name += piece
        if name.count("(") > name.count(")"):
            name += ","
            continue
        made = [at for at, each in enumerate(variables) if any(name.strip() in spec.sources[v] for v in each)]
        if bare(name) not in places and not made:
            break
        chosen.update([places[bare(name)]] if bare(name) in places else made)
        name = ""
    if name or not chosen:
        raise Invalid("unknown_term", f"`terms` names {quoted(name)}. The model's terms are {listed(names, 30)}.")
    return sorted(chosen)
