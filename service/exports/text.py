"""A model's report, laid out for a terminal."""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

from service.model.report import Coefficient, GroupsSummary, Metrics, Report

_LINE = 100
_COEFFICIENT_HEADINGS = {
    "estimate": "estimate",
    "std_error": "std error",
    "statistic": "statistic",
    "p_value": "p",
    "lower": "2.5%",
    "upper": "97.5%",
    "spread": "spread",
}
_DIGITS = {"statistic": 4, "importance": 4, "edf": 3, "p_value": 3, "f_p_value": 3}


def write_text(report: Report, reference: str) -> str:
    sections = [
        _heading(report, reference),
        _coefficients(report.coefficients),
        *_smooths(report),
        *_groups(report.groups),
        *_metrics(report),
        _warnings(report),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _heading(report: Report, reference: str) -> list[str]:
    facts = {
        "Formula": report.formula,
        "Where": report.where and f"{report.where} ({report.rows_excluded:,} rows left out)",
        "Equation": report.equation,
        "Time": report.time,
        "Features": "" if report.coefficients else ", ".join(report.features),
        "Groups": report.groups,
        "Options": ", ".join(f"{name} {_figure(value)}" for name, value in report.options.items() if value is not None),
        "Rows dropped": f"{report.rows_dropped:,}" if report.rows_dropped else "",
        "Fitted on": "the training rows only" if report.fitted_on == "training_rows" else "",
        "Features dropped": ", ".join(f"{item.feature} (beside {item.beside})" for item in report.dropped_features),
        "Imputed": ", ".join(f"{name} = {_figure(value)}" for name, value in report.imputed.items()),
    }
    title = f"{reference}: {report.task} of {report.target}, solver {report.solver}"
    return [_printable(title), *(line for name, text in facts.items() if text for line in _wrap(f"{name}: {text}"))]


def _coefficients(rows: Sequence[Coefficient], title: str = "term") -> list[str]:
    if not rows:
        return []
    names = ["label", "term"] if rows[0].label is not None else ["term"]
    figures = [name for name in _COEFFICIENT_HEADINGS if any(getattr(row, name, None) is not None for row in rows)]
    headings = [title if name == "term" else "class" for name in names] + [
        _COEFFICIENT_HEADINGS[name] for name in figures
    ]
    cells = [[_figure(getattr(row, name), name) for name in names + figures] for row in rows]
    return _table([headings, *cells], left=len(names))


def _smooths(report: Report) -> list[list[str]]:
    if not report.smooths:
        return []
    names = ["term", "kind", "importance", "edf", "statistic", "p_value"]
    effects = [[_figure(getattr(smooth, name), name) for name in names] for smooth in report.smooths]
    features = [[entry.feature, _figure(entry.importance, "importance")] for entry in report.importance]
    return [_table([[*names[:-1], "p"], *effects], left=2), _table([["feature", "importance"], *features])]


def _groups(summary: GroupsSummary | None) -> list[list[str]]:
    if summary is None or not summary.terms:
        return []
    names = [name for name, value in summary.terms[0] if value is not None]
    cells = [[_figure(getattr(term, name)) for name in names] for term in summary.terms]
    quartiles = _table([[name.replace("_", " ") for name in names], *cells], left=names.index("groups"))
    return [_coefficients(summary.common or [], "common term"), quartiles]


def _metrics(report: Report) -> list[list[str]]:
    measured: dict[str, Metrics] = {name: metrics for name, metrics in report.metrics if metrics}
    if not measured:
        return []
    rows = [["metric", *measured]]
    for name in Metrics.model_fields:
        values = [getattr(metrics, name) for metrics in measured.values()]
        if name not in ("r2_kind", "confusion_matrix") and any(value is not None for value in values):
            uncentred = name == "r2" and any(metrics.r2_kind == "uncentred" for metrics in measured.values())
            rows.append([f"{name} (uncentred)" if uncentred else name, *(_figure(value, name) for value in values)])
    if horizon := report.metrics.horizon:
        rows.append(["steps", *(_figure(horizon.steps if metrics is horizon else 1) for metrics in measured.values())])
    tables = [_table(rows)]
    for name, metrics in measured.items():
        if matrix := metrics.confusion_matrix:
            counts = [[label, *map(_figure, row)] for label, row in zip(matrix.labels, matrix.counts, strict=False)]
            tables.append(_table([[f"{name}: actual \\ predicted", *matrix.labels], *counts]))
    return tables


def _warnings(report: Report) -> list[str]:
    return [line for notice in report.warnings for line in _wrap(f"Warning ({notice.code}): {notice.message}")]


def _figure(value: Any, name: str = "") -> str:
    if isinstance(value, float):
        return f"{value:.{_DIGITS.get(name, 7)}g}"
    return "-" if value is None else str(value)


def _table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` columns are aligned left, and the rest right."""
    columns = []
    for index, column in enumerate(zip(*rows, strict=False)):
        cells = [(text, _width(text)) for text in map(_printable, column)]
        widest = max(width for _, width in cells)
        # One very long name should not push every row off the screen.
        room = min(widest, _LINE // 2)
        padded = [text + " " * (room - w) if index < left else " " * (room - w) + text for text, w in cells]
        columns.append([padded[0], "-" * room, *padded[1:]])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(_printable(text), _LINE, subsequent_indent="  ", break_on_hyphens=False)


def _printable(text: str) -> str:
    """Control characters are spelled out, so that a name cannot move the cursor or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
