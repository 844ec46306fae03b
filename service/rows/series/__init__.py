"""A table's rows as a time series reads them: in order, on a calendar."""
