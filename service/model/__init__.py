"""A fitted model: what it predicts with, what it reports, and how it is stored."""
