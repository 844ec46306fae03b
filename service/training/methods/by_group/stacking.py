"""Whether a request's groups are fitted together, as a stack, or one at a time."""

from service.errors import Invalid
from service.limits import check_servable
from service.model.estimators.by_group.estimator import as_grouped
from service.model.estimators.by_group.stack import with_every_level
from service.model.fitted import FittedModel
from service.numerics.solvers import glm, least_squares, robust
from service.numerics.solvers.ridge import RIDGE
from service.training.methods.by_group.pooled import too_many_pooled
from service.training.resolve import Plan

# Past this, the products of all pairs of terms cost about as much as fitting each group alone.
_MOST_TERMS = 100
# Of groups × terms² in a stack, for each group that the limits allow.
_MOST_CELLS = 2_000


def uses_stack(plan: Plan, size: int, before: FittedModel | None) -> bool:
    """Whether `size` groups get a stack. An update keeps to the way of the version `before`."""
    terms, pools = with_every_level(plan.spec).count_terms(), plan.request.pool
    cells = size * terms**2 / plan.limits.max_groups
    if pools:
        if terms > _MOST_TERMS:
            raise too_many_pooled(size, terms)
        fits = True
    elif before:
        fits = len(as_grouped(before.estimator).stack.slopes) == before.encoder.width - 1
    else:
        # Any other stack holds several times the memory, and its groups can do without it.
        is_plain = is_ordinary(plan) and not plan.spec.learners and plan.request.missing != "impute"
        fits = terms <= _MOST_TERMS and (is_plain or cells <= _MOST_CELLS / 20)
    if not (fits and _has_stacked_form(plan)):
        return False
    if cells > _MOST_CELLS:
        detail = f"{size:,} groups with {terms:,} terms and levels each are too many (FITLINE_MAX_GROUPS)."
        raise Invalid("too_many_groups", f"{detail} Use fewer of either.")
    if not before:
        check_servable(4 * size * terms**2, plan.limits)  # Its cross-products alone.
    return True


def is_ordinary(plan: Plan) -> bool:
    """Whether it is least squares with the classical standard errors."""
    return type(plan.options) is least_squares.Options and not (plan.options.is_sandwich or plan.options.bounds)


def _has_stacked_form(plan: Plan) -> bool:
    if plan.request.max_correlation is not None:  # Each group would have its own terms.
        return False
    match options := plan.options:
        case least_squares.Options():
            return options.kind not in ("cluster", "hac") and not options.bounds
        case glm.Options():
            usual = options.kind not in ("cluster", "hac") and options.max_iterations is None
            return usual and len(plan.schema.target.levels) in (0, 2)
        case robust.Options():
            return options.max_iterations is None
    return plan.solver is RIDGE and bool(options.alpha)
