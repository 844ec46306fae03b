"""How a model does on rows that came after its fit."""
