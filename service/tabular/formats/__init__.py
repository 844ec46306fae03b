"""File formats: bytes in, chunks of named but untyped columns out."""
