"""The estimator of a model with `group_by`: most groups in one stack, and the rest as models of their own."""
