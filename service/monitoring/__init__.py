"""How a model does on rows that came after its fit, and whether it has gone stale."""
