"""Scores a whole table, chunk by chunk, into a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from service.errors import Invalid, listed
from service.features.feature import complex_text
from service.limits import Limits
from service.numerics.arrays import Array
from service.serving.batch.features import RowErrors, column_type, feature_values
from service.serving.batch.output import ArrowType, arrow_type, for_arrow, for_csv, inert, table_writer
from service.serving.batch.request import BatchRequest, BatchSummary
from service.serving.predictor import Prediction, Predictor
from service.tabular.formats.opening import open_source
from service.tabular.plan import ColumnPlan
from service.tabular.scan import Piece, Scan
from service.tabular.schema import fold_name


@dataclass(frozen=True)
class _Layout:
    """All that the output depends on, so that the table is read twice only if its later rows change this."""

    names: list[str]
    inputs: list[tuple[str, ColumnPlan] | None]
    """Each feature's column, if the table has it."""
    conversions: dict[str, tuple[ColumnPlan, ArrowType]]


def score_table(predictor: Predictor, request: BatchRequest, limits: Limits) -> BatchSummary:
    predictor.check(request.interval, request.level, explain=False)
    types = {feature.name: column_type(feature) for feature in predictor.features}
    with open_source(request.source, request.destination.parent, request.options, limits) as source:
        scoring = _Scoring(predictor, request, Scan(source, request.options, limits, types=types, verbatim=True))
        return scoring.run()


class _Scoring:
    def __init__(self, predictor: Predictor, request: BatchRequest, scan: Scan) -> None:
        self._predictor, self._request, self._scan = predictor, request, scan
        self._typed_source = scan.source.reading.format in ("parquet", "arrow")

    def run(self) -> BatchSummary:
        if self._scan.source.names:
            self._require_features()
        summary = self._scan.run(self._layout, self._write)
        self._require_features()
        return summary

    def _columns(self) -> list[str | None]:
        names = self._scan.tallies
        own = {feature.name for feature in self._predictor.features}
        folded = {fold_name(name): name for name in names if name not in own}
        return [f.name if f.name in names else folded.get(fold_name(f.name)) for f in self._predictor.features]

    def _require_features(self) -> None:
        pairs = zip(self._predictor.features, self._columns(), strict=True)
        if absent := [feature.name for feature, column in pairs if column is None]:
            raise Invalid(
                "missing_feature", f"The model needs {listed(absent)}, but the table has {listed(self._scan.tallies)}."
            )

    def _layout(self) -> _Layout:
        plans, tallies = self._scan.plans(), self._scan.tallies
        converted = () if self._request.output == "csv" or self._typed_source else plans
        return _Layout(
            list(plans),
            [None if name is None else (name, plans[name]) for name in self._columns()],
            {name: (plans[name], arrow_type(plans[name], tallies[name])) for name in converted},
        )

    def _write(self, layout: _Layout, pieces: Iterator[Piece]) -> BatchSummary:
        summary = BatchSummary()
        with table_writer(self._request.destination, self._request.output) as write:
            for piece in pieces:
                if None in layout.inputs:
                    continue  # Later JSON rows may yet bring the column.
                answers = self._answer(piece, layout, summary)
                own = [self._pass_on(piece, name, layout) for name in layout.names]
                write([*_make_way(layout.names, list(answers)), *answers], [*own, *answers.values()])
        return summary

    def _pass_on(self, piece: Piece, name: str, layout: _Layout) -> pa.Array:
        if self._request.output == "csv":
            return for_csv(piece.column(name))
        if self._typed_source:
            return piece.chunk.columns[name]
        return for_arrow(piece.column(name), *layout.conversions[name])

    def _answer(self, piece: Piece, layout: _Layout, summary: BatchSummary) -> dict[str, pa.Array]:
        predictor, request, rows = self._predictor, self._request, piece.chunk.rows
        errors = RowErrors(len(rows))
        for row, fault in piece.chunk.ragged.items():
            errors.add(int(np.searchsorted(rows, row)), f"Row {row} {fault}.")
        strict = request.options.missing_values is not None
        columns = np.empty((len(predictor.features), len(rows)), predictor.dtype)
        outside = np.zeros(len(rows), bool)
        for values, feature, (name, plan) in zip(columns, predictor.features, filter(None, layout.inputs), strict=True):
            values[:] = feature_values(feature, piece.column(name), plan, errors, strict)
            if feature.minimum is not None and feature.maximum is not None:
                outside |= (values.real < feature.minimum) | (values.real > feature.maximum)
        # Zero is a value that every feature can take; the answer to it is thrown away.
        columns[:, errors.failed] = 0
        prediction = predictor.predict(columns.T, request.interval, request.level)
        if prediction.overflowed is not None:
            for index in np.flatnonzero(prediction.overflowed).tolist():
                errors.add(index, predictor.overflow(columns[:, index], f"Row {rows[index]}").detail)
        summary.rows += len(rows)
        summary.failed += len(errors.messages)
        summary.extrapolated += int(np.count_nonzero(outside & ~errors.failed))
        return self._answer_columns(prediction, errors)

    def _answer_columns(self, prediction: Prediction, errors: RowErrors) -> dict[str, pa.Array]:
        target, failed, as_csv = self._predictor.model.target, errors.failed, self._request.output == "csv"
        if target.levels:
            labels = pa.array(target.levels, pa.string())
            if target.level_type == "category":
                labels = inert(labels) if as_csv else labels
            elif not as_csv:
                labels = labels.cast(pa.bool_() if target.level_type == "boolean" else pa.float64())
            answers = {"prediction": labels.take(pa.array(prediction.values, mask=failed))}
        else:
            answers = {"prediction": _shown(prediction.values, failed)}
        for name, bound in {"lower": prediction.lower, "upper": prediction.upper}.items():
            if bound is not None:
                answers[name] = pa.array(bound, mask=failed)
        if prediction.probabilities is not None:
            for label, probabilities in zip(target.levels, prediction.probabilities.T, strict=True):
                answers[f"probability_{label}"] = pa.array(probabilities, mask=failed)
        messages = pa.array([errors.messages[index] for index in sorted(errors.messages)], pa.string())
        return answers | {"error": messages.take(pa.array(np.cumsum(failed) - 1, mask=~failed))}


def _shown(values: Array, failed: Array) -> pa.Array:
    if values.dtype.kind != "c":
        return pa.array(values, mask=failed)
    pairs = zip(values.tolist(), failed.tolist(), strict=True)
    return pa.array([None if bad else complex_text(value) for value, bad in pairs], pa.string())


def _make_way(names: Sequence[str], answers: Sequence[str]) -> list[str]:
    """The user's columns give way, so that `prediction` is never a stale one from an earlier run."""
    clashing, taken = set(answers), {*names, *answers}
    renamed = []
    for name in names:
        if name in clashing:
            while name in taken:
                name += "_input"
            taken.add(name)
        renamed.append(name)
    return renamed
