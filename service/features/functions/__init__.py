"""The functions of formulas, a class for each. `registry.py` names them."""
