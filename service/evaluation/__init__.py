"""How a model is judged: rows are divided, predicted, scored and compared in one way for every kind."""
