"""Read, `inplace_predict` and write: bare_predict.py MODEL DATA OUTPUT."""

import sys

import common

common.without_optional_libraries()

import pyarrow.parquet  # noqa: E402
import xgboost  # noqa: E402

model, data, output = sys.argv[1:]
booster = xgboost.Booster(model_file=model)
table = pyarrow.parquet.read_table(data, columns=booster.feature_names)
scores = pyarrow.table({"probability": booster.inplace_predict(table)})
pyarrow.parquet.write_table(scores, output, use_dictionary=False)
