"""What the peers' programs share. Each is run as: PROGRAM DATA ROUNDS OUTPUT LOG."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

WORKERS = 2
LABEL = "y"
PARAMETERS = {"objective": "binary:logistic", "max_depth": 6, "nthread": 1}


class Task(NamedTuple):
    data: str
    rounds: int
    model: str
    log: str


def task():
    data, rounds, output, log = sys.argv[1:]
    Path(output).mkdir()
    return Task(data, int(rounds), f"{output}/model.ubj", log)


def note(log, text):
    """In the form of xgbctl's own log."""
    with Path(log).open("a") as file:
        file.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ} {text}\n")


def after_each_round(act):
    import xgboost

    class Callback(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            act(model, xgboost.collective.get_rank())

    return Callback()


def logging_rounds(log):
    def act(model, rank):
        if rank == 0:
            note(log, f"round={model.num_boosted_rounds()}")

    return after_each_round(act)


def own_matrix(data):
    """Of this rank's files."""
    import pyarrow
    import pyarrow.parquet
    import xgboost

    files = sorted(Path(data).iterdir())[xgboost.collective.get_rank() :: WORKERS]
    tables = [pyarrow.parquet.ParquetFile(file).read(use_threads=False) for file in files]
    table = pyarrow.concat_tables(tables)
    del tables
    table = table.combine_chunks()
    label = table[LABEL].to_numpy()
    return xgboost.QuantileDMatrix(
        table.drop_columns(LABEL), label, nthread=1, enable_categorical=True
    )


def without_optional_libraries():
    """XGBoost, Arrow and NumPy import these if they can. A lean image would not have them."""

    class Finder:
        def find_spec(self, name, *_):
            if name in ("sklearn", "pandas", "pytest"):
                raise ModuleNotFoundError(name=name)

    sys.meta_path.insert(0, Finder())
