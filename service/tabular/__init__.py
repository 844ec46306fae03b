"""Bytes in, typed table out."""
