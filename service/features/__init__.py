"""Typed columns in, design matrix out: one encoder for training and serving."""
