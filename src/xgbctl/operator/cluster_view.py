"""What the operator knows of the cluster: its caches, and which job each change concerns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from xgbctl.controller.cache import Cache, Key, key_of
from xgbctl.controller.controller import Enqueue
from xgbctl.controller.expectations import Expectations
from xgbctl.controller.informer import Informer
from xgbctl.job import conditions, quota
from xgbctl.job.api_struct import ApiStruct, Identity
from xgbctl.job.children import Child, Pod, PodGroup, Service
from xgbctl.job.contract import Observed
from xgbctl.job.names import Kind
from xgbctl.job.ranks import ranks
from xgbctl.job.spec import XGBoostJob
from xgbctl.job.status import Cause
from xgbctl.kube.client import Client
from xgbctl.kube.resources import PODS, PRIORITY_CLASSES, SERVICES, Selection
from xgbctl.operator.pollers import Pollers
from xgbctl.operator.scope import JOBS, OUR_CHILDREN, Scope
from xgbctl.operator.timing import ApiTiming

_GATHER_SECONDS = 0.01
_GATHER_SECONDS_PER_POD = 0.0002


def created(kind: Kind, name: str) -> Hashable:
    return "created", kind, name


def changed(uid: str) -> Hashable:
    return "changed", uid


def deleted(uid: str) -> Hashable:
    return "deleted", uid


class PriorityClass(ApiStruct):
    metadata: Identity
    value: int = 0


@dataclass(slots=True)
class Notes:
    """What is kept in memory about a job between passes. Losing it costs a repeated request."""

    departed: dict[str, Pod] = field(default_factory=dict)
    refusal: Cause | None = None
    refused_generation: int = 0
    retry_delay: float = 0
    retry_at: float = 0
    # The time by which a delayed status write must be sent.
    status_due: float | None = None

    def clear_refusal(self) -> None:
        self.refusal, self.refused_generation, self.retry_delay, self.retry_at = None, 0, 0, 0


class ClusterView:
    def __init__(self, client: Client, scope: Scope, enqueue: Enqueue, timing: ApiTiming) -> None:
        self._enqueue = enqueue
        self.expectations = Expectations(timing.expectation)
        self.pollers = Pollers(client, enqueue)
        self.notes: dict[str, Notes] = {}
        self.jobs: Cache[XGBoostJob] = Cache(_namespace_if_short_of_quota)
        self.pods: Cache[Pod] = Cache(_labelled_job)
        self._services: Cache[Service] = Cache(_labelled_job)
        self._pod_groups: Cache[PodGroup] = Cache()
        self._priorities: Cache[PriorityClass] = Cache()

        namespace, watch = scope.namespace, timing.watch
        pods = Selection(PODS, namespace, OUR_CHILDREN)
        services = Selection(SERVICES, namespace, OUR_CHILDREN)
        on_service = partial(self._on_child, Kind.SERVICE)
        self.informers: list[Informer[Any]] = [
            Informer(
                client, Selection(JOBS, namespace), XGBoostJob, self.jobs, self._on_job, watch
            ),
            Informer(client, pods, Pod, self.pods, self._on_pod, watch),
            Informer(client, services, Service, self._services, on_service, watch),
        ]
        if scope.scheduler:
            # Watch all PodGroups, because those that Kubeflow made have no label to select by.
            groups = Selection(scope.resource(Kind.POD_GROUP), namespace)
            on_group = partial(self._on_child, Kind.POD_GROUP)
            classes = Selection(PRIORITY_CLASSES)
            self.informers += [
                Informer(client, groups, PodGroup, self._pod_groups, on_group, watch),
                Informer(client, classes, PriorityClass, self._priorities, lambda *_: None, watch),
            ]

    def backlog(self) -> list[Key]:
        """Every job, the unfinished first."""
        jobs = sorted(self.jobs, key=lambda job: conditions.outcome(job.status) is not None)
        return [key_of(job) for job in jobs]

    def observe(self, job: XGBoostJob, notes: Notes) -> Observed:
        key, uid = key_of(job), job.metadata.uid
        rivals = self.jobs.indexed(key.namespace) if notes.refusal else []
        master = self._services.get(Key(key.namespace, ranks(key.name, 0)[0].name))
        report = self.pollers.reports.get(key)
        return Observed(
            pods=self.pods.indexed(key),
            services=self._services.indexed(key),
            pod_group=self._pod_groups.get(key),
            departed=list(notes.departed.values()),
            refusal=notes.refusal,
            quota_contended=any(rival is not job for rival in rivals),
            priorities={entry.metadata.name: entry.value for entry in self._priorities},
            master_address=master.address if master and master.owner_uid == uid else "",
            report=report if report and report.job_uid == uid else None,
            lost_nodes=self.pollers.lost_nodes,
        )

    def _on_job(self, old: XGBoostJob | None, new: XGBoostJob | None) -> None:
        job = new or old
        assert job is not None
        uid = job.metadata.uid
        self.expectations.settle(uid, [changed(uid)])
        if new is None:
            self.expectations.forget(uid)
        if new is None or conditions.outcome(new.status):
            self.notes.pop(uid, None)
        self._enqueue(key_of(job))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.finished and not (new and new.finished):
            job = self.jobs.get(_labelled_job(old))
            if job and not conditions.outcome(job.status):
                self.notes.setdefault(job.metadata.uid, Notes()).departed[old.name] = old
        self._on_child(Kind.POD, old, new)

    def _on_child(self, kind: Kind, old: Child | None, new: Child | None) -> None:
        child = new or old
        assert child is not None
        seen = [changed(child.metadata.uid)]
        if new:
            seen.append(created(kind, child.name))
        if new is None or new.deleting:
            seen.append(deleted(child.metadata.uid))
        self.expectations.settle(child.owner_uid, seen)
        job_of = key_of if kind is Kind.POD_GROUP else _labelled_job
        for key in {job_of(version) for version in (old, new) if version}:
            if job := self.jobs.get(key):
                self._enqueue(key, _time_to_gather(job))


def _time_to_gather(job: XGBoostJob) -> float:
    """How long to collect changes to a job's children before its next pass.

    Children change together and a pass looks at all of them, so a pass for each change would cost
    their number squared.
    """
    workers = job.status.attempt.workers if job.status.attempt else 0
    return max(_GATHER_SECONDS, workers * _GATHER_SECONDS_PER_POD)


def _labelled_job(child: Child) -> Key:
    return Key(child.metadata.namespace, child.metadata.labels.job)


def _namespace_if_short_of_quota(job: XGBoostJob) -> str | None:
    return job.metadata.namespace if quota.is_waiting(job) else None
