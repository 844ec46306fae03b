"""A time series model: its rows in time order, and the equation that carries them forward."""
