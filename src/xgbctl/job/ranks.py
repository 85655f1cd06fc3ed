"""A job's ranks and their names."""

from typing import NamedTuple

from xgbctl.job.names import Role


class Rank(NamedTuple):
    number: int
    role: Role
    replica_index: int
    # The name of the rank's pod, and of its Service.
    name: str


def ranks(job_name: str, workers: int) -> list[Rank]:
    return [
        Rank(0, Role.MASTER, 0, f"{job_name}-master-0"),
        *(Rank(i + 1, Role.WORKER, i, f"{job_name}-worker-{i}") for i in range(workers)),
    ]


def role_of(job_name: str, pod_name: str) -> Role:
    return Role.MASTER if pod_name == f"{job_name}-master-0" else Role.WORKER
