"""The limit on how many values a time series keeps."""

from collections.abc import Iterator

from service.errors import Invalid, Notice
from service.limits import Limits
from service.model.estimators.series.timeline import Steps, Timeline

# Three quarters leaves a series a third of its age in which to get a `window`.
_WARNING_SHARE = 0.75


def check_cells(steps: int, columns: int, limits: Limits) -> None:
    if steps * columns > limits.max_series_cells:
        raise Invalid(
            "series_too_large",
            f"A time series is fitted in memory and keeps its rows, and {steps:,} steps make {steps * columns:,} "
            f"values, past the limit of {limits.max_series_cells:,} (FITLINE_MAX_SERIES_CELLS). Missing steps count "
            "too. Fit it with a `window`, which keeps only the last steps, or with `aggregate` and a longer `step`.",
        )


def steps_within(timeline: Timeline, reach: int, limits: Limits) -> Steps:
    """The timeline's `steps`, unless its gaps take those past the limit."""
    check_cells(timeline.count_steps(reach), len(timeline.names), limits)
    return timeline.steps(reach)


def about_cells(timeline: Timeline, window: int | None, limits: Limits) -> Iterator[Notice]:
    """The warning for a model that grows, and is near the limit."""
    (columns, steps), series = timeline.columns.shape, len(timeline.stops)
    room = limits.max_series_cells // columns
    if steps > _WARNING_SHARE * room and not (window and window * series <= room):
        yield Notice(
            "series_near_limit",
            f"The model keeps {steps * columns:,} values, and the limit is {limits.max_series_cells:,} "
            f"(FITLINE_MAX_SERIES_CELLS). /observations will be refused after about {(room - steps) // series:,} more "
            f"steps. Fit it with a `window`, such as {max(room // series // 2, 1)}, to keep only the last steps.",
        )
