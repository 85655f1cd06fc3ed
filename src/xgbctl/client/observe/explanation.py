"""Why a job waits or has failed, and what its owner can do about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from xgbctl.client.job import NEW, TERMINATING, Job, Snapshot
from xgbctl.client.session import Session
from xgbctl.job import names
from xgbctl.job.api_struct import ApiStruct, Identity
from xgbctl.job.conditions import State
from xgbctl.job.status import Cause


class Event(ApiStruct):
    involved_object: Identity
    reason: str = ""
    message: str = ""
    count: int = 1
    last_timestamp: datetime | None = None
    event_time: datetime | None = None

    @property
    def time(self) -> datetime | None:
        return self.last_timestamp or self.event_time


@dataclass(frozen=True)
class Explanation:
    reason: str
    message: str
    advice: str
    # The command lines that the advice refers to, ready to run.
    commands: tuple[str, ...] = ()


class _Remedy(NamedTuple):
    advice: str
    look_at: Literal["log", "pod", "quota"] | None = None


_IMAGE = _Remedy(
    "Check the image's name and tag, and that it is pushed to a registry that the nodes can reach. "
    "A private registry needs --pull-secret."
)
_MISSING = _Remedy("Create what is missing in this namespace, and the pod starts by itself.")
_REFUSED = _Remedy("Mend what the API server objects to. The operator keeps trying.")
_NODE = _Remedy("Check the node. The job goes on once the pod is gone.", "pod")
_LOST = _Remedy("The cluster took the pod away. Only restartPolicy Never does not retry that.")
_OTHER = _Remedy("Read what the program printed.", "log")

# These problems keep a pod from starting, and show only in its Events, not in its status.
_ONLY_IN_EVENTS = {
    "FailedMount": _MISSING,
    "FailedAttachVolume": _Remedy("Pods on several nodes can share only a ReadWriteMany claim."),
    "FailedCreatePodSandBox": _Remedy("The node or its network is at fault, not the job.", "pod"),
}

# By `cause.reason`.
_REMEDIES = _ONLY_IN_EVENTS | {
    "Unschedulable": _Remedy(
        "Ask for less (--cpu, --memory, --gpus, --workers), check --node-selector, --toleration "
        "and volume claims, or wait for a node: the job starts once there is room."
    ),
    "SchedulingGated": _Remedy("A queue or an admission controller holds the pod back.", "pod"),
    "ErrImagePull": _IMAGE,
    "ImagePullBackOff": _IMAGE,
    "ErrImageNeverPull": _IMAGE,
    "InvalidImageName": _IMAGE,
    "CreateContainerConfigError": _MISSING,
    "StartError": _Remedy("Check that the image has the command, and that its user may run it."),
    "PodPending": _Remedy("A large image may take minutes. The pod's Events say more.", "pod"),
    "ExceededQuota": _Remedy("Ask for less, or wait for other jobs to end.", "quota"),
    "FailedCreatePod": _REFUSED,
    "FailedCreateService": _REFUSED,
    "FailedCreatePodGroup": _REFUSED,
    "NameTaken": _Remedy("Delete that object or wait for it to go, or give the job another name."),
    "OOMKilled": _Remedy("Give each rank more --memory, or share the rows among more --workers."),
    "Evicted": _Remedy("The node ran short. Ask for as much --memory as a rank really uses."),
    "PodDeleted": _LOST,
    "PreemptionByScheduler": _LOST,
    "EvictionByEvictionAPI": _LOST,
    "DeletionByTaintManager": _LOST,
    "TerminationByKubelet": _LOST,
    "NodeNotReady": _NODE,
    "PodStuckTerminating": _NODE,
    "DeadlineExceeded": _Remedy("Allow more time: --deadline, or activeDeadlineSeconds."),
    "InvalidSpec": _Remedy("Mend the manifest, check it with xgbctl validate, and submit it anew."),
    "Resized": _Remedy("Nothing: the job starts again at its new size."),
    "CheckpointFailed": _Remedy(
        "Check that the output has room, and that the job may write there."
    ),
    "RankNeverJoined": _Remedy(
        "With --runtime, every rank must call xgbctl.train(). If it only needs longer to get "
        f"there, raise the annotation {names.STARTUP_ANNOTATION}.",
        "log",
    ),
}


def explain(session: Session, snapshot: Snapshot, warnings: Sequence[Event]) -> Explanation | None:
    """None for a job that is doing well, or has succeeded. `warnings` has the newest last."""
    job = snapshot.job
    if job.state == TERMINATING:
        holders = ", ".join(job.metadata.finalizers)
        return Explanation(TERMINATING, "The job is being deleted.", f"It waits for: {holders}")
    if job.succeeded:
        return None
    if not job.failed and (held := _held_back(session, job)):
        return held
    cause = job.status.cause
    if cause is None and job.failed:
        cause = Cause(State.FAILED.value, job.cause_message)
    if cause is None or cause.reason == "PodPending":
        cause = _kubelets_warning(snapshot, warnings) or cause
    return _with_remedy(session, job, cause) if cause else None


def _with_remedy(session: Session, job: Job, cause: Cause) -> Explanation:
    advice, look_at = _REMEDIES.get(cause.reason, _OTHER)
    rank = () if cause.rank is None else ("--rank", str(cause.rank))
    looks = {
        "log": ("xgbctl", "logs", job.name, *rank),
        "pod": ("kubectl", "describe", "pod", cause.pod or f"{job.name}-master-0"),
        "quota": ("kubectl", "describe", "resourcequota"),
    }
    commands = [session.command(*looks[look_at])] if look_at else []
    if job.failed and cause.reason != "InvalidSpec":
        advice += " If the job itself needs no change, run it again."
        commands.append(session.command("xgbctl", "rerun", job.name))
    return Explanation(cause.reason, cause.message, advice, tuple(commands))


def _held_back(session: Session, job: Job) -> Explanation | None:
    """Explains a job for which no pods are being created, such as a queued or suspended one."""
    policy = job.spec.get("runPolicy", {})
    if policy.get("suspend") and job.queue:
        message = f"The job is suspended until Kueue admits it from the queue {job.queue}."
        workloads = session.command("kubectl", "describe", "workloads")
        return Explanation("Queued", message, "Its Workload says what it lacks.", (workloads,))
    if job.status.cause:
        return None
    if job.state == NEW and policy.get("managedBy") == names.MANAGED_BY_MULTIKUEUE:
        advice = "Look at it in the cluster that MultiKueue sends it to."
        return Explanation("ManagedElsewhere", "MultiKueue manages this job.", advice)
    if job.state == NEW:
        advice, doctor = "If this lasts, check the install.", session.command("xgbctl", "doctor")
        return Explanation("NoOperator", "No operator has taken the job up yet.", advice, (doctor,))
    if policy.get("suspend"):
        resume = session.command("xgbctl", "resume", job.name)
        return Explanation("Suspended", "The job is paused, with no pods.", "Resume it.", (resume,))
    return None


def _kubelets_warning(snapshot: Snapshot, warnings: Sequence[Event]) -> Cause | None:
    starting = {
        rank.pod.metadata.uid: rank.pod_name
        for rank in snapshot.ranks
        if rank.pod and rank.node and rank.pod.status.phase == "Pending"
    }
    for event in reversed(warnings):
        if (pod := starting.get(event.involved_object.uid)) and event.reason in _ONLY_IN_EVENTS:
            return Cause(event.reason, f"Pod {pod} cannot start: {event.message}", pod)
    return None
