"""`xgboost.dask` on a local cluster."""

import common
import dask.dataframe
import distributed
import xgboost.dask


def import_xgboost():
    import xgboost.dask  # noqa: F401


def main(task):
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.Client(n_workers=common.WORKERS, **options) as client:
        client.run(import_xgboost)
        common.note(task.log, "up")
        frame = dask.dataframe.read_parquet(task.data).persist()
        if categories := list(frame.select_dtypes("category").columns):
            frame = frame.categorize(categories).persist()
        features, label = frame.drop(columns=common.LABEL), frame[common.LABEL]
        matrix = xgboost.dask.DaskQuantileDMatrix(client, features, label, enable_categorical=True)
        callbacks = [common.logging_rounds(task.log)]
        out = xgboost.dask.train(
            client, common.PARAMETERS, matrix, task.rounds, callbacks=callbacks
        )
        out["booster"].save_model(task.model)


if __name__ == "__main__":
    main(common.task())
