"""How often the verdict is stale, on seeded synthetic streams: steady ones, and ones that change."""

from dataclasses import replace

from tests.support.streams import Stream

CASES = [
    *(Stream(noise=noise, training=rows) for noise in ("normal", "t3", "lognormal") for rows in (500, 60, 30)),
    *(Stream(noise=noise, training=rows, learns=True) for noise in ("normal", "t3") for rows in (500, 30)),
    *(Stream(kind) for kind in ("weighted", "log target", "poisson", "quantile 0.9", "knn", "knn, k = 1", "10 groups")),
    Stream("series", training=200),
    *(Stream(kind, "logistic") for kind in ("logistic", "logistic, 2% events", "knn classifier")),
    *(Stream(correlation=rho, training=rows) for rho in (0.7, 0.9) for rows in (500, 100)),
]
COUNTS = [
    *(Stream(kind, training=1_000) for kind in ("poisson", "poisson, mean 1", "poisson, mean 0.1")),
    *(Stream(kind) for kind in ("overdispersed", "gamma")),
    *(Stream(kind, training=365) for kind in ("series of counts", "series of rare sales")),
]


def run(bench, cases=(*CASES, *COUNTS)):
    for case in cases:
        # Where the model learns, a call's size matters. Otherwise an alarm outlasts a call of 100 rows.
        trials = {
            "steady for 1,000": (replace(case, steady=1_000, per_call=100), 1_000),
            "shift, 20 rows": (replace(case, changed=20, shift=3, per_call=1 if case.learns else 20), 200),
            "spread × 2, 100 rows": (replace(case, changed=100, spread=2, per_call=10 if case.learns else 100), 200),
        }
        if case in COUNTS:
            trials["mean × ½, 100 rows"] = replace(case, changed=100, factor=0.5, per_call=100), 200
        name = f"{case.kind}, {case.noise}, {case.training} rows{', learning' * case.learns}"
        name += f", ρ {case.correlation}" * bool(case.correlation)
        for trial, (stream, count) in trials.items():
            seeds = range(max(round(count * bench.scale), 10))
            bench.report(f"{name}: {trial}", 100 * sum(map(stream.flagged, seeds)) / len(seeds), "%")
