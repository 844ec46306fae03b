"""Which columns a fit uses when it is not told: those that describe a row, and cost few rows."""

import operator
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, filterfalse

import numpy as np

from service.errors import Invalid, Notice, listed, quoted
from service.numerics.arrays import Array
from service.rows.passes import Passes, merged
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Partition, Table
from service.training.numeric_codes import LeadingRows, find_codes, words_of

_MOST_ROWS_LOST = 0.25
_MOST_PARTS_SEARCHED = 100
# Twenty values fall in order by chance too seldom to matter, and a thousand rows in order settle it.
_FEWEST_ORDERED, _ORDERED_ROWS = 20, 1_000
_NEAR_TIE = 0.002  # Of the target's range.

# As the first or last word of a name. Numbers under these are labels, even where they repeat.
_ID_WORDS = frozenset(["id", "ids", "pid", "uid", "uuid", "guid", "rowid", "objectid", "fid", "pk", "unnamed"])
_ROW_WORDS = frozenset(["row", "rownames", "rowname", "rownum", "idx"])
_COUNTER_WORDS = frozenset(
    {*_ROW_WORDS, "rows", "record", "rec", "index", "no", "nr", "num", "number", "#"}
    | {"obs", "observation", "order", "instant", "serial", "seq", "sequence", "key", "case", "entry", "line", "code"}
)
_DATA_NAME = re.compile(r"[a-z]\d*|.*(year|time|day|week|month|hour|quarter|period|trend|step|age|dose|epoch).*", re.I)
# A column that can be read, once a parameter says how, is not dropped for the lack of it.
_SETTLED_BY_PARAMETER = ("ambiguous_", "mixed_decimal_marks", "mixed_date_orders")


@dataclass
class DefaultFeatures:
    """The columns chosen, and a warning for each that was left out."""

    columns: list[Column]
    notices: list[Notice] = field(default_factory=list)
    codes: dict[str, int] = field(default_factory=dict)
    """The columns of numbers that are taken as categories, and how many levels each has."""

    def leave_out(self, columns: Sequence[Column], code: str, reason: str) -> None:
        if columns:
            names = {column.name for column in columns}
            self.columns = [column for column in self.columns if column.name not in names]
            verb, them = ("was", "it") if len(columns) == 1 else ("were", "them")
            shown = listed((column.name for column in columns), 50)
            self.notices.append(Notice(code, f"{shown} {verb} left out: {reason} `features` can name {them}."))


def default_features(
    info: TableInfo,
    target: Column,
    rows: tuple[Table, Passes] | None,
    *,
    taken: Container[str] = (),
    wanted: Container[str] = (),
    drops_rows: bool = True,
    additive: bool = False,
    most_terms: int | None = None,
) -> DefaultFeatures:
    """Of the columns not `taken`. Those `wanted` stay. Without the `rows`, it applies only the rules that need none.

    An `additive` model learns from gaps, and its curves follow jumps.
    """
    others = [column for column in info.columns if column.name != target.name and column.name not in taken]
    kept = info.usable([column.name for column in others if column.name in wanted])
    chosen = DefaultFeatures([column for column in others if column.name not in wanted] if kept else others)
    _by_description(chosen, info, bool(kept), additive)
    if rows:
        sample = LeadingRows(
            rows[0], [c.name for c in chosen.columns if c.type in ("number", "datetime")] + [target.name]
        )
        chosen.codes = find_codes(chosen.columns, target, sample, *rows, by_jumps=not additive)
        labels = _row_labels([column for column in chosen.columns if column.name not in chosen.codes], info, sample)
        chosen.leave_out(labels, "identifier_column", "an id or a row number is no measurement.")
        _leave_out_leaks(chosen, target, sample, *rows)
        _leave_out_functions(chosen, target, sample)
        if drops_rows and not additive:
            _leave_out_gaps(chosen, [target, *kept], *rows)
    if most_terms:
        _leave_out_largest(chosen, most_terms - sum(len(column.levels or "1") for column in kept))
    if codes := [column.name for column in chosen.columns if column.name in chosen.codes]:
        message = f"The numbers in {listed(codes, 50)} look like codes, and are levels unless `features` names them."
        chosen.notices.append(Notice("numeric_category", message))
    if kept:
        names = {column.name for column in chosen.columns + kept}
        chosen.columns = [column for column in others if column.name in names]
    if not chosen.columns:
        reasons = "".join(f" {notice.message}" for notice in chosen.notices[:5])
        raise Invalid("no_features", f"The dataset has no other column to predict from.{reasons}")
    return chosen


def _by_description(chosen: DefaultFeatures, info: TableInfo, has_others: bool, additive: bool) -> None:
    def names_rows(column: Column) -> bool:
        levels = len(column.levels or ())
        return column.identifier or (levels > 5 and 2 * levels > info.rows - column.missing)

    def padded(column: Column) -> bool:
        levels = column.levels or [""]
        return names_rows(column) and levels[0].startswith("0") and levels[0].isdigit() and levels[-1].isdigit()

    rules = (
        (lambda c: c.missing == info.rows and not c.problem, "empty_column", "there are no values."),
        (
            padded,
            "identifier_column",
            "numbers with leading zeros are codes, and nearly every row has its own. To fit on them as numbers, upload"
            " with `types`.",
        ),
        (
            names_rows,
            "identifier_column",
            "nearly every row has its own value, which names it instead of describing it.",
        ),
        (
            lambda c: 2 * c.missing > info.rows and not (c.problem or additive),
            "sparse_column",
            "most rows have no value.",
        ),
        (
            lambda c: len(c.levels or ()) == 1 and not (additive and c.missing),
            "constant_term",
            "a constant explains nothing.",
        ),
    )
    doubtful = [c for c in chosen.columns if c.missing or c.levels or c.identifier or c.problem or not info.rows]
    for applies, code, reason in rules:
        chosen.leave_out(list(filter(applies, doubtful)), code, reason)
        doubtful = list(filterfalse(applies, doubtful))
    problems = [(column, column.problem) for column in doubtful if column.problem]
    for column, problem in problems:
        if problem.code.startswith(_SETTLED_BY_PARAMETER) or (len(problems) == len(chosen.columns) and not has_others):
            raise Invalid(problem.code, f"{problem.message} To fit without this column, name it in `exclude`.")
        if len(chosen.notices) < 50:
            chosen.notices.append(Notice("unreadable_column", f"{quoted(column.name)} was left out. {problem.message}"))
    chosen.columns = [column for column in chosen.columns if not column.problem]


def _row_labels(columns: list[Column], info: TableInfo, sample: LeadingRows) -> list[Column]:
    """Whole numbers that are named as ids, or that count the rows and are not plainly data."""
    dates = [sample[column.name] for column in columns if column.type == "datetime"]

    def labels_rows(column: Column) -> bool:
        words = words_of(column.name)
        is_id = not _ID_WORDS.isdisjoint({words[0], words[-1]})
        is_counter = words[-1] in _COUNTER_WORDS or words[0] in ("row", "#")
        if not (is_id or is_counter) and _DATA_NAME.fullmatch(column.name):
            return False
        values = sample[column.name]
        if (values % 1 > 0).any() or len(values) < 3:
            return False
        if is_id:
            return np.nanmax(values, initial=0) > 1 and "per" not in words
        # Row numbers still tell rows apart, and may hold an old order by the target, once a table has been shuffled.
        if words[0] in _ROW_WORDS and words[-1] in _COUNTER_WORDS and len(np.unique(values)) == len(values) >= 10:
            return True
        steps = np.diff(values)
        counts = bool((steps == np.diff(sample.positions)).all())
        if is_counter:
            long_codes = values.min() >= 10_000 and words[-1] != "index" and len(np.unique(values)) == len(values)
            return counts or long_codes or (column is info.columns[0] and len(values) >= 10 and bool((steps > 0).all()))
        if not counts or values[0] - sample.positions[0] not in (0, 1):
            return False
        repeats_a_date = any((np.diff(days) > 0).all() for days in dates)
        return repeats_a_date or (column is info.columns[0] and info.rows >= 100 and len(columns) > 3)

    numbers = [column for column in columns if column.type == "number"]
    may_be_whole = ~(sample.matrix(numbers, 1)[:, 0] % 1 > 0) if numbers else ()
    return list(filter(labels_rows, compress(numbers, may_be_whole)))


def _leave_out_leaks(
    chosen: DefaultFeatures, target: Column, sample: LeadingRows, table: Table, passes: Passes
) -> None:
    """A copy of the target, perhaps in cents or thousands; or a few columns among many that add up to it."""
    numbers = [column for column in chosen.columns if column.type == "number"]
    if target.type != "number" or not numbers or len(chosen.columns) < 2:
        return
    y = sample[target.name][: 2 * min(len(numbers), _MOST_PARTS_SEARCHED) + 40]
    matrix = sample.matrix(numbers, len(y))
    if len(np.unique(y)) < 2 or len(y) < 5:
        return

    def adds_up(parts: Sequence[int], factor: float) -> bool:
        task = partial(_mismatches, [target.name, *(numbers[at].name for at in parts)], factor)
        return not any(passes.map(task, table.partitions))

    largest = int(np.nan_to_num(np.abs(y)).argmax())
    factors = 10.0 ** np.log10(np.abs(y[largest] / matrix[:, largest])).round()
    alike = np.isfinite(factors) & ~_differ(matrix[:, largest] * factors, y[largest])
    alike[alike] = ~_differ(matrix[alike] * factors[alike, None], y).any(axis=1)
    copies = [at for at in np.flatnonzero(alike).tolist() if adds_up([at], factors[at])]
    if 0 < len(copies) < len(chosen.columns):
        chosen.leave_out(
            [numbers[at] for at in copies], "target_leak", f"it is a copy of the target {quoted(target.name)}."
        )
    whole = np.flatnonzero(~alike & ~np.isnan(matrix).any(axis=1))
    if not 2 <= len(whole) <= min(_MOST_PARTS_SEARCHED, len(y) - 3) or not np.abs([y, *matrix[whole]]).max() < 1e100:
        return
    shares = np.linalg.lstsq(matrix[whole].T, y)[0]
    parts = whole[np.abs(shares - 1) < 1e-6].tolist()
    if 2 <= len(parts) < len(chosen.columns) / 2 and adds_up(parts, 1.0):
        chosen.leave_out(
            [numbers[at] for at in parts], "target_leak", f"they add up to the target {quoted(target.name)}."
        )


def _leave_out_functions(chosen: DefaultFeatures, target: Column, sample: LeadingRows) -> None:
    """A column that only ever rises, or only ever falls, with the target: its logarithm, say, or its band."""
    numbers = [column for column in chosen.columns if column.type == "number"]
    if target.type != "number" or not numbers:
        return
    y = sample[target.name][:_ORDERED_ROWS]
    order = np.flatnonzero(~np.isnan(y))[y[~np.isnan(y)].argsort(stable=True)]
    rises, in_file = np.diff(y[order]) > 0, np.diff(y[~np.isnan(y)])
    # A target that only grows from row to row is in step with any other measure of time.
    if np.count_nonzero(rises) < _FEWEST_ORDERED or (in_file >= 0).all() or (in_file <= 0).all():
        return
    matrix = sample.matrix(numbers, len(y))
    # A few rows rule out nearly every column of a wide table.
    likely = np.flatnonzero(_never_turns(np.nan_to_num(np.diff(matrix[:, order[:_FEWEST_ORDERED]], axis=1))))
    numbers, steps = [numbers[at] for at in likely], np.nan_to_num(np.diff(matrix[likely][:, order], axis=1))
    follows = _never_turns(steps) & ~steps[:, ~rises].any(axis=1)
    follows &= np.count_nonzero(steps, axis=1) >= _FEWEST_ORDERED // 4
    functions = [numbers[at] for at in np.flatnonzero(follows) if _is_exact(y[order], steps[at])]
    if len(functions) < len(chosen.columns):
        chosen.leave_out(
            functions, "target_leak", f"it rises or falls with the target {quoted(target.name)} in every row."
        )


def _never_turns(steps: Array) -> Array:
    return np.asarray((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1))


def _is_exact(y: Array, steps: Array) -> bool:
    """Whether a column that takes these `steps` along the sorted target shows more than little noise.

    A feature with less noise than spacing is in order too. A function is one of the usual ones, or tells apart targets
    that nearly tie, or changes exactly where a target that often ties does.
    """
    with np.errstate(all="ignore"):
        alike = np.corrcoef([np.append(0, steps.cumsum()), np.log(y), np.log1p(y), np.sqrt(y), y * y, 1 / y])[0, 1:]
    if (np.abs(alike) > 1 - 1e-10).any():
        return True
    gaps, changes = np.diff(y), steps != 0
    rises, at_changes = gaps[gaps > 0], gaps[changes]
    if len(at_changes) == len(rises) and len(gaps) - len(rises) >= _FEWEST_ORDERED // 2:
        return True
    closest, usual = np.quantile(at_changes, [0.05, 0.5])
    return bool(closest < min(_NEAR_TIE * gaps.sum(), usual / 2) and usual < 5 * np.median(rises))


def _leave_out_largest(chosen: DefaultFeatures, most_terms: int) -> None:
    """The categories with the most levels go, until the solver can take the terms of the rest."""
    categories = [column for column in chosen.columns if column.levels or column.name in chosen.codes]
    sizes = {c.name: max(chosen.codes.get(c.name, len(c.levels or ())) - 1, 1) for c in categories}
    excess, largest = len(chosen.columns) - len(sizes) + sum(sizes.values()) - most_terms, list[Column]()
    for column in sorted(categories, key=lambda column: -sizes[column.name]):
        if excess > 0 and sizes[column.name] > 1:
            excess, largest = excess - sizes[column.name], [*largest, column]
    reason = f"its levels would take the model past {most_terms:,} terms. `absorb` or, with a solver such as ridge,"
    chosen.leave_out(largest if excess <= 0 else [], "too_many_levels", reason)


def _differ(values: Array, target: Array) -> Array:
    """False where either is missing."""
    differ: Array = np.abs(values - target) > 1e-12 * np.maximum(np.abs(values), np.abs(target))
    return differ


def _mismatches(names: list[str], factor: float, partition: Partition) -> bool:
    target, *parts = partition.read(names)
    return bool(_differ(factor * np.sum(parts, axis=0), target).any())


def _leave_out_gaps(chosen: DefaultFeatures, required: list[Column], table: Table, passes: Passes) -> None:
    """The gappiest columns go, until the rest cost no more than a quarter of the rows."""
    gappy = sorted((column for column in chosen.columns if column.missing), key=lambda column: column.missing)
    least = table.info.rows - sum(column.missing for column in required)
    if sum(column.missing for column in gappy) <= _MOST_ROWS_LOST * least:
        return
    task = partial(_rows_left, [column.name for column in required], [column.name for column in gappy])
    left = merged(passes.map(task, table.partitions), operator.add)
    assert left is not None
    affordable = int(np.count_nonzero(left[1:] >= (1 - _MOST_ROWS_LOST) * left[0]))
    # With nothing else to predict from, fewer rows are better than none.
    costly = gappy[max(affordable, int(len(gappy) == len(chosen.columns) and len(required) == 1)) :]
    reason = 'over a quarter of the rows would have been dropped for a missing value. "missing": "impute" or'
    chosen.leave_out(costly, "sparse_column", reason)


def _rows_left(required: list[str], gappy: list[str], partition: Partition) -> Array:
    """With the required columns alone, and then as each of the others is added."""
    complete, counts = np.ones(partition.rows, bool), []
    for values in partition.read([*required, *gappy]):
        complete &= values >= 0 if values.dtype.kind == "i" else ~np.isnan(values)
        counts.append(np.count_nonzero(complete))
    return np.array(counts[len(required) - 1 :])
