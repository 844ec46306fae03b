"""One fit of a solver on a table's rows."""
