"""One rank of a data-parallel LightGBM job, which knows of its peers only from the variables."""

import hashlib
import os
import socket
import time

import lightgbm
import numpy as np


def address(host, port):
    """LightGBM takes no names, and a pod's name resolves only once the pod has started."""
    while True:
        try:
            return f"{socket.gethostbyname(host)}:{port}"
        except socket.gaierror:
            time.sleep(0.5)


def rows(seed):
    features = np.random.default_rng(seed).normal(size=(2000, 4))
    return features, features[:, 0] + features[:, 1] > 0


rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
master_port, worker_port = os.environ["MASTER_PORT"], os.environ["WORKER_PORT"]
machines = [
    address(os.environ["MASTER_ADDR"], master_port),
    *(address(worker, worker_port) for worker in os.environ["WORKER_ADDRS"].split(",")),
]
parameters = {
    "objective": "binary",
    "tree_learner": "data",
    "pre_partition": True,
    "machines": ",".join(machines),
    "num_machines": size,
    "local_listen_port": int(worker_port if rank else master_port),
    "num_leaves": 8,
    "num_threads": 1,
}

# No two ranks have the same rows, so they can agree on a model only by training together.
booster = lightgbm.train(parameters, lightgbm.Dataset(*rows(seed=rank)), num_boost_round=30)

features, labels = rows(seed=size)
predictions = booster.predict(features)
digest = hashlib.sha256(predictions.tobytes()).hexdigest()[:16]
print(f"model {digest} has accuracy {np.mean((predictions > 0.5) == labels):.3f}")
