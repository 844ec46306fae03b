"""What the held-out rows of a validation show, gathered round by round."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain

import numpy as np

from service.errors import Invalid, Notice
from service.evaluation.compare import Paired, cannot_compare, pair, shared_loss
from service.evaluation.predictions import Predictions, predictions_of
from service.evaluation.scores import Scores
from service.evaluation.splits import Round
from service.model.fitted import FittedModel
from service.numerics.inference import Conformal
from service.numerics.losses import RMSE, Loss
from service.rows.passes import Passes
from service.rows.selection import select_for
from service.tabular.table import Table


@dataclass
class HeldOut:
    """The scores of each round's fit on the rows that it did not see, alone and beside its rivals'."""

    classes: tuple[str, ...]
    """All that the table has, which a round's fit may not."""
    keep: slice
    """The rows of a partition that are kept to be ranked."""
    scores: Scores | None = None
    ungrouped: Paired | None = None
    """Beside one fit for all groups."""
    live: Paired | None = None
    loss: Loss = RMSE
    """By which the live version was compared."""

    failures: list[str] = field(default_factory=list)
    """Why each round that could not be fitted was not."""

    def add(self, ours: Predictions, loss: Loss, ungrouped: Predictions | None, live: Predictions | None) -> None:
        model = ours.model
        parts = ours.map(partial(Scores.of, size=len(model.groups), keep=self.keep))
        self.scores = reduce(operator.add, chain(filter(None, [self.scores]), parts))
        if ungrouped:
            found = pair(
                ours, ungrouped, shared_loss(loss, model, ungrouped.model), self.keep if model.classes else None
            )
            self.ungrouped = self.ungrouped.merged(found) if self.ungrouped else found
        if live:
            self.loss = shared_loss(loss, model, live.model)
            try:
                found = pair(ours, live, self.loss)
            except Invalid as error:  # Our side has been scored on these rows already.
                raise cannot_compare(error.detail) from None
            self.live = self.live.merged(found) if self.live else found

    def notices(self) -> Iterator[Notice]:
        """The warnings about the validation as a whole. It is refused if unseen levels left nothing to score."""
        assert self.scores
        unscored = self.scores.unscored.copy()
        unseen, undetermined = unscored.pop("unknown_category", 0), unscored.total()
        if unseen and not undetermined and not self.scores.rows:
            detail = "Every held-out row has a category level that the training rows lack. Leave that feature out."
            raise Invalid("no_held_out_rows", detail)
        if unseen:
            message = f"{unseen:,} held-out rows were not scored: the training rows lack their category level."
            yield Notice("unseen_levels", message)
        if undetermined:
            message = f"{undetermined:,} held-out rows were not scored: the training rows cannot determine them."
            yield Notice("not_estimable", f"{message} Use fewer terms.")
        if self.failures:
            message = f"{len(self.failures)} of the folds could not be fitted, so their rows were not scored."
            yield Notice("not_estimable", f"{message} {self.failures[0]}")
        if self.ungrouped and self.ungrouped.ours.rows and self.ungrouped.is_worse:
            message = "One model for all groups predicts the held-out rows better: see metrics.ungrouped."
            yield Notice("grouping_did_not_help", message)

    def conformal(self, groups: Iterable[int]) -> dict[int, Conformal]:
        """The held-out residuals of each of these groups that has any."""
        sample = self.scores.sample() if self.scores else None
        if sample is None or sample.predicted is None:
            return {}
        predicted, rows = sample.predicted, np.flatnonzero(np.isfinite(sample.figures))
        rows = rows[sample.groups[rows].argsort(stable=True)]
        owners = sample.groups[rows]
        own = ((group, rows[slice(*owners.searchsorted([group, group + 1]))]) for group in groups)
        return {group: Conformal.of(predicted[some], sample.figures[some]) for group, some in own if len(some)}


def held_out_predictions(
    model: FittedModel, table: Table, rows: Round, passes: Passes, classes: tuple[str, ...]
) -> Predictions:
    """What a model says of a round's held-out rows, in a table that was read through its schema."""
    selection = replace(select_for(model, table), missing="drop").where(*rows.testing).lenient()
    return predictions_of(model, selection, rows.marked(table), passes, classes=classes)
