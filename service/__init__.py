"""Fitline: regression as a REST service."""
