"""Pictures of models and datasets. The API process may import only `catalog` and `numerals`."""
