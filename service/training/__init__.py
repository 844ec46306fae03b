"""A dataset and a request in, a fitted model out."""
