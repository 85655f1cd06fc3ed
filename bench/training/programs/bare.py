"""A hand-written collective: no checks, no metric, no recovery."""

import os

import common

common.without_optional_libraries()
task = common.task()
from_parent, to_children = os.pipe()
children = []
for _ in range(common.WORKERS - 1):
    if not (child := os.fork()):
        children = []
        break
    children.append(child)

import xgboost  # noqa: E402 (each rank has its own, as in a pod)

if children:
    tracker = xgboost.RabitTracker(common.WORKERS, "127.0.0.1")
    tracker.start()
    port = tracker.worker_args()["dmlc_tracker_port"]
    os.write(to_children, port.to_bytes(2) * len(children))
else:
    port = int.from_bytes(os.read(from_parent, 2))
with xgboost.collective.CommunicatorContext(dmlc_tracker_uri="127.0.0.1", dmlc_tracker_port=port):
    matrix, callbacks = common.own_matrix(task.data), [common.logging_rounds(task.log)]
    booster = xgboost.train(common.PARAMETERS, matrix, task.rounds, callbacks=callbacks)
    if xgboost.collective.get_rank() == 0:
        booster.save_model(task.model)
for child in children:
    os.waitpid(child, 0)
