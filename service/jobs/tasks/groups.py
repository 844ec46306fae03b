"""Lists a model's groups in a work process: searching many would hold up predictions."""

import re
import unicodedata
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid, Notice, listed, quoted
from service.jobs.context import TaskContext
from service.model.report import KeyValue, ModelMetrics
from service.model.results import Results
from service.numerics.arrays import Array
from service.serving.choosing import GroupQuery, as_seen, choose_groups, withheld_groups

GroupStatus = Literal["fitted", "failed"]

_ACCENTS = re.compile("[\u0300-\u036f]")


class Group(BaseModel):
    group: dict[str, KeyValue] = Field(examples=[{"store": "north"}])
    metrics: ModelMetrics
    failure: Notice | None = Field(description="Why it has no fit.")
    warnings: list[Notice] = Field(description="Those that its fit would get alone.")


def read_groups(
    context: TaskContext,
    reference: str,
    keys: GroupQuery,
    search: str | None,
    status: GroupStatus | None,
    sort: str | None,
    page: slice,
) -> tuple[list[Group], int, int]:
    """A page, how many groups match in all, and how many of the model's are withheld."""
    model = context.served.get(reference).predictor.model
    if not model.schema.keys:
        raise Invalid("not_grouped", "This model has no groups: it was fitted without `group_by`.")
    groups, results = model.groups, as_seen(model, keys).results
    chosen = np.flatnonzero(choose_groups(model, keys))
    if status:
        chosen = chosen[groups.failed(chosen) == (status == "failed")]
    if search:
        texts, wanted = zip(*groups.key_columns(chosen).values(), strict=True), _plain(search)
        chosen = chosen[np.array([wanted in _plain(" ".join(map(str, key))) for key in texts], bool)]
    if sort:
        chosen = chosen[_sort_values(results, sort)[chosen].argsort(stable=True)]
    items = [
        Group(
            group=groups.show(at),
            metrics=ModelMetrics(**results.metrics_of(at)),
            failure=groups.failures.get(at),
            warnings=results.warnings_of(at),
        )
        for at in chosen[page].tolist()
    ]
    return items, len(chosen), int(withheld_groups(model, keys).sum())


def _plain(text: str) -> str:
    """Text as a search compares it: without case or accents, and with one space for any commas and spaces."""
    return " ".join(_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())).replace(",", " ").split())


def _sort_values(results: Results, sort: str) -> Array:
    """What to sort the groups by. Those without the metric come last either way."""
    metrics = {
        name if split == "train" else f"{split}.{name}": values
        for split, columns in results.metrics.items()
        for name, values in columns.items()
    }
    values = metrics.get(sort.removeprefix("-").removeprefix("train."))
    if values is None:
        raise Invalid("invalid_request", f"The groups have no metric {quoted(sort)}. They have {listed(metrics, 40)}.")
    return -values if sort.startswith("-") else values
