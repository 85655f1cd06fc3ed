"""Tell three species of penguin apart. Each rank trains on its own share of the rows."""

import csv
import hashlib
import tempfile
from pathlib import Path

import numpy as np
import xgboost

import xgbctl

SPECIES = ["Adelie", "Chinstrap", "Gentoo"]
FEATURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
PARAMETERS = {
    "objective": "multi:softprob",
    "num_class": len(SPECIES),
    "max_depth": 3,
    "eval_metric": ["mlogloss", "merror"],
}


def matrix(rows: list[dict[str, str]]) -> xgboost.DMatrix:
    measurements = [[row[name].replace("NA", "nan") for name in FEATURES] for row in rows]
    return xgboost.DMatrix(
        np.array(measurements, dtype=np.float32),
        label=[SPECIES.index(row["species"]) for row in rows],
        feature_names=FEATURES,
    )


def main() -> None:
    with Path(__file__).with_name("penguins.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    train_rows = [row for index, row in enumerate(rows) if index % 5]
    valid_rows = rows[::5]

    with xgbctl.collective() as world:
        share = slice(world.rank, None, world.size)
        print(f"rank {world.rank} of {world.size} has {len(train_rows[share])} training rows")
        train, valid = matrix(train_rows[share]), matrix(valid_rows[share])

        history: xgboost.callback.TrainingCallback.EvalsLog = {}
        booster = xgboost.train(
            PARAMETERS, train, 30, evals=[(valid, "valid")], evals_result=history, verbose_eval=5
        )

        model = booster.save_raw()
        digests = world.allgather(hashlib.sha256(model).hexdigest()[:16])
        print(f"rank {world.rank} holds model {digests[world.rank]}")
        if len(set(digests)) > 1:
            raise SystemExit(f"the ranks hold different models: {digests}")

        if world.rank == 0:
            path = Path(tempfile.mkdtemp(prefix="penguins-")) / "model.ubj"
            path.write_bytes(model)
            accuracy = 1 - history["valid"]["merror"][-1]
            print(f"all {world.size} ranks hold the same model, saved as {path}")
            print(f"accuracy on {len(valid_rows)} held-out penguins: {accuracy:.3f}")


if __name__ == "__main__":
    main()
