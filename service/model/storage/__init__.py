"""The stored format of a model, in types of its own, so that the code can change while stored models do not."""
