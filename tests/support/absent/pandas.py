"""Hides pandas from the processes of a `Site`, as an installation has none.

Where it can, Arrow imports it, which takes a quarter of a work process's start and changes how some values convert.
"""

raise ModuleNotFoundError("No module named 'pandas'", name="pandas")
