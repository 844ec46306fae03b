"""One way of timing, for Fitline and its peers alike."""

import statistics
import time


def timed(work, repeats=5, warm_up=True):
    """The median seconds of `work()`, and its last result."""
    if warm_up:
        work()
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def in_turns(turn, count=3):
    """The median of each figure that `turn()` gives by name, so that a slow spell of the machine falls on all alike."""
    turns = [turn() for _ in range(count)]
    return {name: statistics.median(each[name] for each in turns) for name in turns[0]}
