"""A model with a fit for each group: the groups' keys, their results, and the estimator that holds the fits."""
