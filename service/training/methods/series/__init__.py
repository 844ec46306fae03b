"""Fitting, backtesting, scoring and updating a model that has `time`."""
