"""Time series as arrays: calendars, the automatic autoregression, forecasts and backtests."""
