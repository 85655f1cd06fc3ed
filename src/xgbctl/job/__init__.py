"""The XGBoostJob, as pure functions: nothing here does I/O or reads a clock. Start at `plan`."""
