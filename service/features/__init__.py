"""What a model knows of its inputs and its terms, and the one way from values to a design matrix."""
