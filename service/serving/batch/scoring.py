"""Scores a whole table, chunk by chunk, into a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from service.errors import Invalid, listed
from service.features.faults import RowFault, faulty_rows
from service.features.schema import complex_text
from service.features.values import feature_values
from service.limits import Limits
from service.model.prediction import Prediction
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.serving.batch.output import ArrowType, arrow_type, for_arrow, for_csv, inert, table_writer
from service.serving.batch.request import BatchRequest, BatchSummary
from service.serving.decoding import match_features
from service.tabular.formats.opening import open_source
from service.tabular.reading.expected import read_cells
from service.tabular.reading.plan import ColumnPlan
from service.tabular.reading.scan import Piece, Scan


@dataclass(frozen=True)
class _Layout:
    """All that the output depends on, so that the table is read twice only if its later rows change this."""

    names: list[str]
    inputs: list[tuple[str, ColumnPlan] | None]
    """Each feature's column, if the table has it."""
    conversions: dict[str, tuple[ColumnPlan, ArrowType]]


def score_table(predictor: Predictor, request: BatchRequest, limits: Limits) -> BatchSummary:
    predictor.check(request.interval, request.level, request.explain)
    expected = [feature.expected for feature in predictor.inputs(request.interval).features]
    with open_source(request.source, request.destination.parent, request.options, limits) as source:
        scoring = _Scoring(predictor, request, Scan(source, request.options, limits, expected=expected, verbatim=True))
        return scoring.run()


class _Scoring:
    """One table's way through a model."""

    def __init__(self, predictor: Predictor, request: BatchRequest, scan: Scan) -> None:
        self._predictor, self._request, self._scan = predictor, request, scan
        self._schema = predictor.inputs(request.interval)
        self._typed_source = scan.source.reading.format in ("parquet", "arrow")

    def run(self) -> BatchSummary:
        if self._scan.source.names:
            self._require_features()
        summary = self._scan.run(self._layout, self._write)
        self._require_features()
        return summary

    def _require_features(self) -> None:
        schema, names = self._predictor.schema, list(self._scan.cell_counts)
        if absent := [
            name for name, found in zip(schema.names, match_features(schema, names), strict=True) if found is None
        ]:
            raise Invalid("missing_feature", f"The model needs {listed(absent)}, but the table has {listed(names)}.")

    def _layout(self) -> _Layout:
        plans, counts = self._scan.plans(), self._scan.cell_counts
        converted = () if self._request.output == "csv" or self._typed_source else plans
        return _Layout(
            list(plans),
            [None if name is None else (name, plans[name]) for name in match_features(self._schema, list(plans))],
            {name: (plans[name], arrow_type(plans[name], counts[name])) for name in converted},
        )

    def _write(self, layout: _Layout, pieces: Iterator[Piece]) -> BatchSummary:
        summary = BatchSummary()
        with table_writer(self._request.destination, self._request.output) as write:
            for piece in pieces:
                if None in layout.inputs[: len(self._predictor.schema.features)]:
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
        columns, faults = self._values(piece, layout)
        # Zero is a value that every feature can take; the answer to it is thrown away.
        columns[:, faulty_rows(faults, len(rows))] = 0
        prediction = predictor.predict(columns.T, request.interval, request.level, request.explain)
        request.decision.apply(predictor.model, columns.T, prediction, request.interval, request.level)
        messages = {int(np.searchsorted(rows, row)): f"Row {row} {fault}." for row, fault in piece.chunk.ragged.items()}
        for fault in faults + prediction.faults:
            messages |= {
                at: f"Row {rows[at]}: {fault.describe(at)}" for at in fault.rows.tolist() if at not in messages
            }
        failed = np.zeros(len(rows), bool)
        failed[list(messages)] = True
        summary.rows += len(rows)
        summary.failed += len(messages)
        if prediction.extrapolated is not None:
            summary.extrapolated += int(np.count_nonzero(prediction.extrapolated & ~failed))
        answers = self._answer_columns(prediction, failed)
        if predictor.schema.imputes:
            answers["imputed"] = pa.array(np.isnan(columns[: len(predictor.schema.features)]).any(axis=0), mask=failed)
        if (groups := predictor.model.groups).takes_new:
            keys = columns[len(predictor.schema.inputs) : len(predictor.schema.features)]
            answers["new_group"] = pa.array(groups.route(keys)[0] < 0, mask=failed)
        texts = pa.array([messages[at] for at in sorted(messages)], pa.string())
        return answers | {"error": texts.take(pa.array(np.cumsum(failed) - 1, mask=~failed))}

    def _values(self, piece: Piece, layout: _Layout) -> tuple[Array, list[RowFault]]:
        """features × rows."""
        columns = np.full((len(layout.inputs), len(piece.chunk.rows)), np.nan, self._schema.dtype)
        faults = []
        for values, feature, source in zip(columns, self._schema.features, layout.inputs, strict=True):
            if source:
                cells = piece.column(source[0])
                values[:], found = feature_values(feature, read_cells(source[1], cells), cells.text)
                faults += found
        return columns, faults

    def _answer_columns(self, prediction: Prediction, failed: Array) -> dict[str, pa.Array]:
        target, as_csv = self._predictor.model.target, self._request.output == "csv"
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
        if prediction.times is not None:
            answers["time"] = pa.array(prediction.times, mask=failed)
        if prediction.probabilities is not None:
            for label, probabilities in zip(target.levels, prediction.probabilities.T, strict=True):
                answers[f"probability_{label}"] = pa.array(probabilities, mask=failed)
        if prediction.baseline is not None and prediction.contributions is not None:
            answers["baseline"] = _shown(prediction.baseline, failed)
            for name, shares in zip(self._predictor.schema.names, prediction.contributions.T, strict=True):
                answers[f"contribution_{name}"] = _shown(shares, failed)
        return answers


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
