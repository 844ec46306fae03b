"""The quick ways to bare predictions, with no design matrix. Each is a `base.Shortcut`."""
