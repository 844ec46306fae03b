"""Which method a request is fitted and updated by."""

from service.training.methods.base import Method
from service.training.methods.by_group.method import ByGroup
from service.training.methods.regression.method import Regression
from service.training.methods.series.method import TimeSeries
from service.training.request import FitRequest


def method_kind(request: FitRequest) -> type[Method]:
    return TimeSeries if request.time is not None else ByGroup if request.group_by else Regression
