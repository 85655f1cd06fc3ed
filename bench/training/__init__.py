"""Training and predicting, beside Dask, Ray Train, and scripts on XGBoost alone."""
