"""Average effects, means and totals of predictions, with their errors by the delta method."""
