"""A table's rows as a model reads them, pass by pass: which rows count, their values and their groups."""
