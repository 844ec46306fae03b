"""Arrays in, arrays out: summaries, solvers, inference and metrics."""
