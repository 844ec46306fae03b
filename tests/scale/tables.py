"""Synthetic tables, as Parquet."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from service.limits import Limits
from service.tabular.external.prefixes import AllowedPrefixes
from service.tabular.external.registered import open_registered_table
from service.tabular.external.registration import register_table
from service.tabular.options import ReadOptions
from tests.support.client import ok, unique


def mixed(rows, seed=0):
    """`y` is linear in two numbers and a category, with heavy tails; `label` is a noisy sign of it."""
    rng = np.random.default_rng(seed)
    a, b, group = rng.normal(50, 10, rows), rng.normal(0, 1, rows), rng.integers(0, 3, rows)
    y = 1 + 0.2 * a - 3 * b + group + rng.standard_t(4, rows)
    return pa.table(
        {
            "a": pa.array(a, mask=rng.random(rows) < 0.02),
            "b": b,
            "group": np.array(["west", "north", "east"])[group],
            "weight": rng.uniform(0.5, 2, rows),
            "label": np.where(y + rng.normal(0, 3, rows) > 12, "high", "low"),
            "y": y,
        }
    )


def wide(rows, features=20, seed=0):
    """At 20 features, a stored partition has just under 100,000 rows."""
    x = np.random.default_rng(seed).standard_normal((features + 1, rows))
    return pa.table({f"x{index}": x[index] for index in range(features)} | {"y": 1 + 2 * x[0] - x[7] + x[-1]})


def as_parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def as_arrow(table):
    file = io.BytesIO()
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def write_parts(table, parent, count):
    """A new folder of `count` files, each of which becomes a partition."""
    folder = parent / unique("parts")
    folder.mkdir()
    size = -(-len(table) // count)
    for number in range(count):
        pq.write_table(table.slice(number * size, size), folder / f"part-{number:04}.parquet")
    return folder


def open_in_place(path, scratch, **options):
    allowed, manifest = AllowedPrefixes(str(scratch)), scratch / "_manifest"
    info = register_table(str(path), manifest, ReadOptions(**options), allowed, Limits(max_levels=100))
    return open_registered_table(str(manifest), info, allowed)


def try_register(api, path, **fields):
    return api.post("/datasets/register", json={"path": str(path), **fields})


def register(api, path, **fields):
    return ok(try_register(api, path, **fields), 201)


def numbers(report):
    """Every number in a model's coefficients and metrics, by its place."""

    def walk(value, place):
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(inner, (*place, key))
        elif isinstance(value, int | float):
            yield place, value

    return dict(walk({key: report[key] for key in ("coefficients", "metrics", "rows_dropped")}, ()))
