"""Measures the real server over HTTP, beside its peers. Run `make bench`."""
