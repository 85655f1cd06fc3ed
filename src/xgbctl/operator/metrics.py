"""Kubeflow's job counters."""

from prometheus_client import Counter

from xgbctl.job.contract import Transition

DELETED = "deleted"

_COUNTERS = {
    what: Counter(f"training_operator_jobs_{what}_total", help_, ["job_namespace", "framework"])
    for what, help_ in {
        Transition.CREATED.value: "Jobs first seen.",
        Transition.RESTARTED.value: "Restarts of a whole group.",
        Transition.SUCCESSFUL.value: "Jobs that succeeded.",
        Transition.FAILED.value: "Jobs that failed.",
        DELETED: "Jobs deleted by their TTL.",
    }.items()
}


def count(what: str, namespace: str) -> None:
    _COUNTERS[what].labels(namespace, "xgboost").inc()
