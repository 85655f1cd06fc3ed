"""The pods, Services and PodGroup that a job is made of, as the API server takes them."""

import msgspec

from xgbctl.job import names
from xgbctl.job.children import PodGroupSpec
from xgbctl.job.contract import Create
from xgbctl.job.gang import GangScheduler
from xgbctl.job.names import Kind, Role
from xgbctl.job.ranks import Rank, ranks
from xgbctl.job.spec import Job, Json, Port, ReplicaSpec, RestartPolicy, Spec
from xgbctl.protocol import variables

_DEFAULT_PORT = Port(names.DEFAULT_PORT, names.PORT_NAME)


class Blueprints:
    """Works out once what all ranks share. The bodies share parts too, so never edit one."""

    def __init__(self, job: Job, spec: Spec, scheduler: GangScheduler | None) -> None:
        self._job = job.metadata
        self._replicas = spec.xgb_replica_specs
        self._scheduler = scheduler
        self._declared = {role: _ports(replica) for role, replica in self._replicas.items()}
        self._ranks = ranks(job.metadata.name, spec.workers)
        self._worker_addresses = ",".join(rank.name for rank in self._ranks[1:])

    def pod(self, rank: Rank, attempt: int) -> Create:
        replica = self._replicas[rank.role]
        template = replica.template
        labels = template.metadata.labels | self._selector(rank)
        annotations = template.metadata.annotations | {names.ATTEMPT_ANNOTATION: str(attempt)}
        if rank.role is Role.MASTER:
            labels[names.JOB_ROLE_LABEL] = "master"
        else:
            labels.pop(names.JOB_ROLE_LABEL, None)
        by_exit_code = replica.restart_policy == RestartPolicy.EXIT_CODE
        spec = template.spec | {
            "containers": [self._container(c, rank) for c in template.spec["containers"]],
            "restartPolicy": str(RestartPolicy.NEVER if by_exit_code else replica.restart_policy),
        }
        if self._scheduler:
            labels |= self._scheduler.pod_labels(self._job.name)
            annotations |= self._scheduler.pod_annotations(self._job.name, rank.role)
            spec["schedulerName"] = spec.get("schedulerName") or self._scheduler.name
        metadata: Json = {"labels": labels, "annotations": annotations}
        if template.metadata.finalizers:
            metadata["finalizers"] = template.metadata.finalizers
        return self._child("v1", Kind.POD, rank.name, metadata, spec)

    def service(self, rank: Rank) -> Create:
        # A Service refuses a port that is listed twice, or that has no name beside others.
        ports: dict[tuple[int, str], str] = {}
        for port in (*self._declared[rank.role], self._port(rank.role)):
            key = (port.container_port, port.protocol)
            ports[key] = ports.get(key) or port.name
        spec = {
            "clusterIP": "None",
            # Ranks must find one another before any readiness probe can pass.
            "publishNotReadyAddresses": True,
            "selector": self._selector(rank),
            "ports": [
                {
                    "name": name or f"unnamed-{protocol.lower()}-port-{number}",
                    "port": number,
                    "protocol": protocol,
                }
                for (number, protocol), name in ports.items()
            ],
        }
        return self._child("v1", Kind.SERVICE, rank.name, {"labels": self._selector(rank)}, spec)

    def pod_group(self, scheduler: GangScheduler, spec: PodGroupSpec) -> Create:
        metadata = {"annotations": self._job.annotations}
        body = msgspec.to_builtins(spec)
        return self._child(scheduler.api_version, Kind.POD_GROUP, self._job.name, metadata, body)

    def _child(self, api_version: str, kind: Kind, name: str, metadata: Json, spec: Json) -> Create:
        owner = {
            "apiVersion": names.API_VERSION,
            "kind": Kind.JOB.value,
            "name": self._job.name,
            "uid": self._job.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }
        metadata |= {"name": name, "namespace": self._job.namespace, "ownerReferences": [owner]}
        body = {"apiVersion": api_version, "kind": kind.value, "metadata": metadata, "spec": spec}
        return Create(kind, name, body)

    def _selector(self, rank: Rank) -> dict[str, str]:
        return {
            names.OPERATOR_LABEL: names.CONTROLLER,
            names.JOB_LABEL: self._job.name,
            names.REPLICA_TYPE_LABEL: rank.role.lower(),
            names.REPLICA_INDEX_LABEL: str(rank.replica_index),
        }

    def _port(self, role: Role) -> Port:
        return next((p for p in self._declared[role] if p.name == names.PORT_NAME), _DEFAULT_PORT)

    def _container(self, container: Json, rank: Rank) -> Json:
        ours = [{"name": name, "value": value} for name, value in self._variables(rank).items()]
        container = container | {"env": [*container.get("env", ()), *ours]}
        if container["name"] == names.CONTAINER and self._port(rank.role) is _DEFAULT_PORT:
            container["ports"] = [*container.get("ports", ()), msgspec.to_builtins(_DEFAULT_PORT)]
        return container

    def _variables(self, rank: Rank) -> dict[str, str]:
        values = {
            variables.MASTER_PORT: str(self._port(Role.MASTER).container_port),
            variables.MASTER_ADDR: self._ranks[0].name,
            variables.WORLD_SIZE: str(len(self._ranks)),
            variables.RANK: str(rank.number),
            "PYTHONUNBUFFERED": "1",
        }
        if len(self._ranks) > 1:
            values[variables.WORKER_PORT] = str(self._port(Role.WORKER).container_port)
            values[variables.WORKER_ADDRS] = self._worker_addresses
        return values


def _ports(replica: ReplicaSpec) -> list[Port]:
    return next(c.ports for c in replica.pod_spec().containers if c.name == names.CONTAINER)
