"""Pods of a runtime job on nodes that are lost.

Kubernetes keeps such a pod for five minutes, and then for ever as Terminating, because it may still
be running. In a runtime job it is safe to remove the pod by force: its replacement has a higher
incarnation, so the group refuses the old pod if that comes back.
"""

from xgbctl.job import pod_failures
from xgbctl.job.children import Pod
from xgbctl.job.contract import Delete
from xgbctl.job.draft import Draft
from xgbctl.job.names import Kind
from xgbctl.job.pod_failures import Manner, PodFailure
from xgbctl.job.ranks import Rank, ranks

# Every pod is unready for its first few seconds, which is no reason to ask about its node.
_STARTING_SECONDS = 10


def failure(draft: Draft, rank: Rank, pod: Pod) -> PodFailure | None:
    if not _is_stranded(draft, pod):
        return None
    what = f"was on node {pod.spec.node_name}, which is not ready or is gone"
    return pod_failures.described(rank, Manner.DISRUPTED, "NodeLost", what)


def attend(draft: Draft) -> None:
    """Asks for a check of each suspect pod's node, and force-deletes pods stuck on lost nodes."""
    for pod in draft.pods.values():
        if _in_doubt(draft, pod):
            draft.plan.nodes_to_check.add(pod.spec.node_name)
        if (
            pod.deleting
            and pod.metadata.deletion_grace_period_seconds != 0
            and _is_stranded(draft, pod)
        ):
            draft.plan.deletes.append(Delete(Kind.POD, pod.name, pod.metadata.uid, force=True))


def _is_stranded(draft: Draft, pod: Pod) -> bool:
    return pod.spec.node_name in draft.observed.lost_nodes and _in_doubt(draft, pod)


def _in_doubt(draft: Draft, pod: Pod) -> bool:
    if not pod.spec.node_name or pod.deleting or pod.stopped:
        return bool(pod.spec.node_name) and pod.deleting
    if pod.status.phase == "Pending":
        created = pod.metadata.creation_timestamp
        return created is not None and draft.has_elapsed(_STARTING_SECONDS, created)
    # A deleted Node's pods stay Ready for a minute, but their peers report them missing sooner.
    return pod.condition("Ready", "False") is not None or pod.name in _missed(draft)


def _missed(draft: Draft) -> set[str]:
    report, attempt = draft.observed.report, draft.status.attempt
    if not (report and report.missing and attempt):
        return set()
    numbers = {missing.rank for missing in report.missing}
    return {rank.name for rank in ranks(draft.name, attempt.workers) if rank.number in numbers}
