import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ROOT, Bench

HEADLINE = ["predict", "fits", "solvers:lasso_cv", "tables:csv_to_model", "tables:batch"]
OTHERS = [
    "accuracy",
    "responsiveness",
    "routes",
    "kinds",
    "fast_paths",
    "features",
    "solvers",
    "inference",
    "effects",
    "groups",
    "additive",
    "tables",
    "forecasts",
    "transactions",
    "drift",
    "promotion",
    "faults",
    "growth",
    "scale",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Each name is a file in benchmarks/.")
parser.add_argument("names", nargs="*", default=HEADLINE, help=f"{', '.join(HEADLINE + OTHERS)}, or NAME:FUNCTION")
parser.add_argument("--scale", type=float, default=1, help="the share of the full row counts to use")
arguments = parser.parse_args()

# On the project's disk, since a temporary folder may be in memory, where fsync is free.
work = ROOT / "benchmarks" / ".work"
work.mkdir(exist_ok=True)
missed = []
for name in arguments.names:
    module, _, function = name.partition(":")
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        bench = Bench(Path(folder), arguments.scale)
        getattr(import_module(f"benchmarks.{module}"), function or "run")(bench)
    missed += bench.missed
if missed:
    print("\nGoals missed:", *missed, sep="\n  ")
