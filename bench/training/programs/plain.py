"""One process that reads with Arrow and trains: plain.py LIBRARY DATA OBJECTIVE ROUNDS FORMAT.

LIBRARY is `xgboost`, or `xgbctl` for our Python interface. Both work out the training metric.
"""

import sys

import common

common.without_optional_libraries()

import numpy as np  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.dataset  # noqa: E402
import xgboost  # noqa: E402

library, data, objective, rounds, format = sys.argv[1:]
table = pyarrow.dataset.dataset(data, format=format).to_table()
label = table["y"].to_numpy()
queries = table["query"].to_numpy() if "query" in table.column_names else None
table = table.drop_columns([name for name in ("y", "query") if name in table.column_names])
parameters = {"objective": objective}
if objective.startswith("multi:"):
    parameters["num_class"] = int(np.max(label)) + 1

if library == "xgbctl":
    import xgbctl

    def load(world):
        return xgbctl.Shard(table, label, qid=queries)

    booster = xgbctl.train(parameters, load, int(rounds), evals=[(load, "train")])
else:
    columns = [one.combine_chunks() for one in table.columns]
    columns = [one.dictionary_encode() if one.type == pa.string() else one for one in columns]
    table = pa.table(columns, table.column_names)
    matrix = xgboost.QuantileDMatrix(table, label, qid=queries, enable_categorical=True)
    booster = xgboost.train(parameters, matrix, int(rounds), evals=[(matrix, "train")])
booster.save_model("model.ubj")
