"""Smooths: their priors, the choice of their smoothness, and the search for an additive model."""
