"""Tables in, a model or predictions out.

`boosting.train` is the distributed counterpart of `xgboost.train`. `trainer` and `predictor` are
the programs behind `xgbctl train` and `xgbctl predict`, and `tables` reads their files.
"""
