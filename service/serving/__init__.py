"""A fitted model and rows in, predictions out."""
