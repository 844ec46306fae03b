"""Looks at a dataset or a fitted model: profiles and diagnostics."""
