"""Whether a new version goes live."""

from service.errors import Invalid, Notice, quoted
from service.model.report import Report
from service.tabular.schema import fold_name
from service.training.request import FitRequest


def check_same_target(request: FitRequest, target: str, live_target: str | None) -> None:
    """Callers of a name expect one quantity, so another needs `promote` said outright."""
    if request.promote is None and live_target is not None and fold_name(live_target) != fold_name(target):
        raise Invalid(
            "target_changed",
            f"The live version of {quoted(request.name)} predicts {quoted(live_target)}, and this fit would predict "
            f"{quoted(target)}. Use another `name`, or set `promote` to true or false.",
        )


def held_back(request: FitRequest, report: Report) -> Notice | None:
    """The warning that says why a version does not replace the live one, where the caller left that open."""
    if isinstance(request.promote, bool):
        return None
    train, test, comparison = report.metrics.train, report.metrics.test, report.comparison
    if comparison and not comparison.better:
        reason = f"its held-out {comparison.metric} is {comparison.candidate:.6g}, against {comparison.live:.6g}"
    elif request.promote is None and train and train.df_residual == 0:
        reason = "it has no more rows than terms"
    elif request.promote is None and test and test.r2 is not None and test.r2 < 0:
        reason = f"its held-out R² is {test.r2:.3g}, which is worse than predicting the mean"
    elif request.promote is None and test is None and any(notice.code == "not_estimable" for notice in report.warnings):
        reason = "its training rows determine none of the held-out ones"
    else:
        return None
    message = f'This version did not replace the live one: {reason}. Move the alias, or fit with "promote": true.'
    return Notice("not_promoted", message)
