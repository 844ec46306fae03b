"""Registering a dataset, and its first rows and default features."""

from pathlib import Path

from service.analysis.preview import ChosenFeatures, FeaturesQuery, FirstRows, first_rows
from service.jobs.context import TaskContext
from service.numerics.solvers.registry import SOLVERS
from service.rows.chosen import chosen_rows, rule_for
from service.store.records import Dataset
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo
from service.training.default_features import default_features


def read_in_place(context: TaskContext, path: str, manifest: Path, options: ReadOptions) -> tuple[Path, TableInfo]:
    from service.tabular.external.prefixes import AllowedPrefixes
    from service.tabular.external.registration import register_table

    allowed = AllowedPrefixes(context.settings.register_prefixes)
    return manifest, register_table(path, manifest, options, allowed, context.settings)


def read_first_rows(context: TaskContext, dataset: Dataset, count: int) -> FirstRows:
    return first_rows(context.table(dataset), count)


def choose_features(context: TaskContext, dataset: Dataset, query: FeaturesQuery) -> ChosenFeatures:
    taken, wanted = (
        {(dataset.find(name) or dataset.column(name)).name for name in names}
        for names in (query.exclude, query.categorical)
    )
    whole, passes = context.table(dataset), context.passes()
    with chosen_rows(rule_for(query.where, None, whole, known=False), whole, passes) as table:
        chosen = default_features(
            table.info,
            table.info.column(query.target),
            (table, passes),
            taken=taken,
            wanted=wanted,
            drops_rows=query.missing == "drop",
            additive=SOLVERS[query.solver].searches,
            most_terms=context.settings.max_summary_terms - 1,
        )
    names = [column.name for column in chosen.columns]
    return ChosenFeatures(
        features=names, categorical=[name for name in names if name in chosen.codes], warnings=chosen.notices
    )
