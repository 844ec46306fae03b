"""How often a refit is held back, on seeded synthetic tables: broken ones, and sound ones of a world that changes."""

from tests.support.refits import KINDS, SOUND, breakages, held_back


def run(bench):
    seeds, outcomes = range(max(round(100 * bench.scale), 5)), {"broken": [], "sound": []}
    for kind in KINDS:
        for side, cases in (("broken", breakages(kind)), ("sound", SOUND)):
            for case in cases:
                held = [bool(held_back(kind, case, seed)) for seed in seeds]
                outcomes[side] += held
                bench.report(f"{kind}: {case}", 100 * sum(held) / len(held), "%")
    for side, held in outcomes.items():
        bench.report(f"all {len(held):,} {side} tables", 100 * sum(held) / len(held), "%")
