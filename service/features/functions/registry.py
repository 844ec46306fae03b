"""Every function by its name, which is also how a stored model names it."""

from service.features.functions.arithmetic import ARITHMETIC
from service.features.functions.base import Function
from service.features.functions.calendar import CALENDAR, DatePart, Fourier, LocalTime
from service.features.functions.holidays import Holiday
from service.features.functions.lags import Difference, Lag, RollingMean
from service.features.functions.logic import LOGIC
from service.features.functions.smooths import Curve, Shrunk
from service.features.functions.splines import NaturalSpline

FUNCTIONS: dict[str, Function] = {
    **ARITHMETIC,
    **LOGIC,
    **{part: DatePart(part) for part in CALENDAR},
    "holiday": Holiday(),
    "local": LocalTime(),
    "fourier": Fourier(),
    "s": Curve(),
    "shrunk": Shrunk(),
    "ns": NaturalSpline(),
    "lag": Lag(),
    "diff": Difference(),
    "rolling_mean": RollingMean(),
}
