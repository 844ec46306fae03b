"""What a model predicts with: one class for each kind, all behind `base.Estimator`."""
