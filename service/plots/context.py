"""What a plot is of: a model and, where it needs them, rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes

from service.analysis.fitted_rows import holdout_split
from service.evaluation.splits import Round
from service.features.faults import refuse_first
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.prediction import Prediction
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.numerics.summary import Summary, cross_products
from service.plots.canvas import BLUE, ORANGE, dots, label, too_large_to_draw
from service.plots.sample import Sample, sample_rows, sample_size
from service.rows.passes import Passes
from service.rows.selection import select_for
from service.tabular.table import Table
from service.training.methods.regression.blocks import EncodedRows


@dataclass(frozen=True)
class PlotContext:
    """A model to draw, and the rows to draw it on."""

    model: FittedModel
    open_table: Callable[[], Table]
    """The rows as the model reads them. Called only by plots that show rows, so the others outlive the dataset."""
    own_rows: bool
    """Whether that table is the one that the model was fitted on."""
    passes: Passes
    limits: Limits
    feature: str | None = None
    """The one whose effect is drawn."""

    @property
    def target(self) -> str:
        return label(self.model.target.name, 24)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model)

    @cached_property
    def rows(self) -> EncodedRows:
        table = self.open_table()
        selection = select_for(self.model, table, encoded=True)
        # A held-out row may have a level that the training rows lacked.
        return EncodedRows(table, self.passes, selection.lenient() if self.own_rows else selection)

    @cached_property
    def sample(self) -> Sample:
        return sample_rows(self.rows, sample_size(self.model), self.holdout.testing[0] if self.holdout else None)

    @cached_property
    def prediction(self) -> Prediction:
        values = self.sample.values.astype(self.model.schema.dtype)
        prediction = self.predictor.predict(values)
        # A row that the fit cannot determine is still drawn where its coefficients put it.
        refuse_first(
            [fault for fault in prediction.faults if fault.code not in self._excused], lambda _: "A row of the dataset"
        )
        return prediction

    @property
    def _excused(self) -> tuple[str, ...]:
        """A held-out row may also have an absorbed level that the training rows lacked."""
        return ("not_estimable", "unknown_category") if self.own_rows else ("not_estimable",)

    def summary(self) -> Summary:
        """Of every row that was fitted, or of the other dataset."""
        if self.own_rows and self.model.update_state and self.model.update_state.summary:
            return self.model.update_state.summary
        selection = self.rows.selection.where(*self.holdout.training) if self.holdout else self.rows.selection
        summary = replace(self.rows, selection=selection).reduce(cross_products)
        if not np.isfinite(summary.gram).all():
            raise too_large_to_draw()
        return summary

    def scatter(self, axes: Axes, x: Array, y: Array) -> None:
        """A dot for each row of the sample, with the held-out ones set apart."""
        held_out = self.sample.held_out
        dots(axes, x[~held_out], y[~held_out], BLUE, len(x), "training rows" if held_out.any() else None)
        if held_out.any():
            dots(axes, x[held_out], y[held_out], ORANGE, len(x), "held-out rows")

    @cached_property
    def holdout(self) -> Round | None:
        return holdout_split(self.model, self.rows.table, self.passes, self.limits) if self.own_rows else None
