"""Which XGBoost is installed, for the few places where its releases differ."""

import xgboost

XGBOOST_VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
