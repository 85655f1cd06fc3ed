"""`xgbctl doctor`: checks of the cluster that change nothing, and then a small real job."""
