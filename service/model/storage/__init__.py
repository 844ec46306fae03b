"""The stored format of a model: what each part is called there, whatever the code calls it."""
