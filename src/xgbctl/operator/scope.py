"""Which resources one operator works on, and the permissions that this takes."""

from dataclasses import dataclass

from xgbctl.controller.cache import Key
from xgbctl.job import names
from xgbctl.job.gang import GangScheduler
from xgbctl.job.names import Kind
from xgbctl.kube.permissions import Permission
from xgbctl.kube.resources import EVENTS, LEASES, PODS, PRIORITY_CLASSES, SERVICES, Resource

JOBS = Resource(names.API_VERSION, names.PLURAL)
OUR_CHILDREN = f"{names.OPERATOR_LABEL}={names.CONTROLLER}"


@dataclass(frozen=True)
class Scope:
    # Empty for all namespaces.
    namespace: str = ""
    scheduler: GangScheduler | None = None
    lease: Key | None = None

    def resource(self, kind: Kind) -> Resource:
        if kind is Kind.POD_GROUP:
            assert self.scheduler is not None
            return Resource(self.scheduler.api_version, "podgroups")
        return {Kind.JOB: JOBS, Kind.POD: PODS, Kind.SERVICE: SERVICES}[kind]

    def permissions(self) -> list[Permission]:
        read = ("get", "list", "watch")
        needs = [
            (JOBS, (*read, "delete")),
            (PODS, (*read, "create", "patch", "delete")),
            (SERVICES, (*read, "create", "delete")),
            (EVENTS, ("create", "patch")),
        ]
        if self.scheduler:
            needs.append((self.resource(Kind.POD_GROUP), (*read, "create", "patch", "delete")))
        needed = [
            Permission(v, resource, self.namespace) for resource, verbs in needs for v in verbs
        ]
        # Setting `blockOwnerDeletion` on a child needs the right to update the job's `finalizers`.
        needed += (Permission("update", JOBS, self.namespace, s) for s in ("status", "finalizers"))
        if self.scheduler:
            needed += (Permission(verb, PRIORITY_CLASSES) for verb in ("list", "watch"))
        if self.lease:
            namespace, name = self.lease
            needed.append(Permission("create", LEASES, namespace))
            needed += (Permission(v, LEASES, namespace, name=name) for v in (*read, "update"))
        return needed
