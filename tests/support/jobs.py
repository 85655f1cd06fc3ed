"""Jobs as users write them, and pod statuses as kubelets report them."""

from datetime import UTC, datetime


def job(name="train", workers=2, policy=None, container=None, pod=None, **run_policy):
    def replica(count):
        main = {"name": "xgboost", "image": "trainer", **(container or {})}
        spec = {"replicas": count, "template": {"spec": {"containers": [main], **(pod or {})}}}
        return spec | ({"restartPolicy": policy} if policy else {})

    replicas = {"Master": replica(1)} | ({} if workers is None else {"Worker": replica(workers)})
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "XGBoostJob",
        "metadata": {"name": name},
        "spec": {"xgbReplicaSpecs": replicas} | ({"runPolicy": run_policy} if run_policy else {}),
    }


def runtime_job(policy="ExitCode", **options):
    manifest = job(policy=policy, **options)
    manifest["metadata"]["annotations"] = {"xgbctl.io/runtime": "true"}
    return manifest


def replica(job, role="Worker"):
    return job["spec"]["xgbReplicaSpecs"][role]


def conditions(job):
    """Such as ["Created", "!Running", "Succeeded"], where "!" marks the status False."""
    entries = job.get("status", {}).get("conditions", [])
    return [("" if entry["status"] == "True" else "!") + entry["type"] for entry in entries]


def stamp(time=None):
    return (time or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def container(state, name="xgboost", restarts=0, last=None):
    status = {"name": name, "image": "trainer", "imageID": "", "ready": "running" in state}
    return status | {"state": state, "restartCount": restarts, "lastState": last or {}}


def up(since=None):
    return {"running": {"startedAt": stamp(since)}}


def down(code, at=None, reason=None, message=""):
    reason = reason or ("Error" if code else "Completed")
    state = {"exitCode": code, "reason": reason, "message": message, "finishedAt": stamp(at)}
    return {"terminated": state}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def phase(name, *containers, **more):
    return {"phase": name, "containerStatuses": list(containers), **more}


def running(since=None):
    return phase("Running", container(up(since)))


def exited(code, **details):
    return phase("Failed" if code else "Succeeded", container(down(code, **details)))


def disrupted(status, reason="PreemptionByScheduler"):
    target = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "moved"}
    return status | {"conditions": [target]}
