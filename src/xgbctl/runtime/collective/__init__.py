"""XGBoost's own collective, over which it exchanges histograms, formed among the same ranks."""
