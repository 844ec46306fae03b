"""Cells in, typed columns out: how each column is read, and what is odd about the table."""
