"""Ray Train, tuned: workers read their own files, and report nothing but checkpoints."""

import os
import tempfile
from pathlib import Path

import common

# At the stock interval, each report waits 2 s.
os.environ |= {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1", "RAY_USAGE_STATS_ENABLED": "0"}
# Or it would look for an outside route, and listen there.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import ray
import ray.train
import ray.train.xgboost

ROUNDS_A_CHECKPOINT = 25


def work(task):
    import xgboost

    def checkpoint(model, rank):
        if model.num_boosted_rounds() % ROUNDS_A_CHECKPOINT == 0:
            with tempfile.TemporaryDirectory() as folder:
                model.save_model(f"{folder}/model.ubj")
                saved = None if rank else ray.train.Checkpoint.from_directory(folder)
                ray.train.report({}, checkpoint=saved)

    rank, earlier = xgboost.collective.get_rank(), None
    common.note(task.log, f"rank={rank} pid={os.getpid()}")
    if found := ray.train.get_checkpoint():
        earlier = xgboost.Booster(model_file=f"{found.path}/model.ubj")
    booster = xgboost.train(
        common.PARAMETERS,
        common.own_matrix(task.data),
        task.rounds - (earlier.num_boosted_rounds() if earlier else 0),
        xgb_model=earlier,
        callbacks=[common.logging_rounds(task.log), common.after_each_round(checkpoint)],
    )
    if rank == 0:
        booster.save_model(task.model)


def main(task):
    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")
    common.note(task.log, "up")
    ray.train.xgboost.XGBoostTrainer(
        lambda: work(task),
        scaling_config=ray.train.ScalingConfig(num_workers=common.WORKERS),
        run_config=ray.train.RunConfig(
            storage_path=str(Path(task.log).with_name("ray")),
            failure_config=ray.train.FailureConfig(max_failures=3),
        ),
    ).fit()


if __name__ == "__main__":
    main(common.task())
