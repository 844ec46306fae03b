"""Time series as arrays: how the automatic equation is chosen, and its forecasts."""
