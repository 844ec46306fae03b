"""The ways of fitting. Each is a `base.Method`, and gives a `base.Fit`."""
