"""The environment variables that tell a pod its place in the group. The names are Kubeflow's."""

MASTER_ADDR = "MASTER_ADDR"
MASTER_PORT = "MASTER_PORT"
WORLD_SIZE = "WORLD_SIZE"
RANK = "RANK"

# LightGBM has no tracker: every rank dials every other one.
WORKER_ADDRS = "WORKER_ADDRS"
WORKER_PORT = "WORKER_PORT"
