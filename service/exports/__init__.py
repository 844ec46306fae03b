"""A model in other tools' formats, one a file."""
