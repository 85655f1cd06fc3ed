"""The model store answers as a real API server does."""

import json

from tests.simulation.store import Store
from tests.support import jobs
from xgbctl.kube.errors import ApiError

POD = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
BOUND = POD | {"spec": POD["spec"] | {"nodeName": "node"}}
HEAD = {"apiVersion": "kubeflow.org/v1", "kind": "XGBoostJob"}


async def story(call):
    """What each write leads to: a kind of error, or what became of the object."""
    told = []

    async def do(verb, plural, name, body):
        try:
            reply = await call(verb, plural, name, body)
        except ApiError as error:
            told.append((type(error).__name__, error.code))
            return None
        told.append("done")
        return reply["metadata"]

    async def look(plural, name):
        if metadata := await do("get", plural, name, None):
            told.append((metadata.get("deletionGracePeriodSeconds"), metadata.get("generation")))

    job = await do("create", "xgboostjobs", "", jobs.job())
    await do("create", "xgboostjobs", "", jobs.job())
    first = {"name": "train", "uid": job["uid"], "resourceVersion": job["resourceVersion"]}
    write = HEAD | {"metadata": first, "status": {"ready": "0/3"}}
    second = first | {
        "resourceVersion": (await do("put", "xgboostjobs", "train", write))["resourceVersion"]
    }
    await do("put", "xgboostjobs", "train", write)
    await do("put", "xgboostjobs", "train", write | {"metadata": second | {"uid": "another"}})
    unchanged = await do("put", "xgboostjobs", "train", write | {"metadata": second})
    told.append(unchanged["resourceVersion"] == second["resourceVersion"])
    await do("patch", "xgboostjobs", "train", {"spec": {"runPolicy": {"suspend": True}}})
    await look("xgboostjobs", "train")

    for pod, phase, options in [
        (POD, "Pending", {}),
        (BOUND, "Failed", {}),
        (BOUND, "Running", {"gracePeriodSeconds": 0}),
        (BOUND, "Running", {}),
    ]:
        uid = (await do("create", "pods", "", pod))["uid"]
        await do("report", "pods", "p", {"status": {"phase": phase}})
        await do("patch", "pods", "p", {"metadata": {"uid": "another"}})
        await do("delete", "pods", "p", {"preconditions": {"uid": "another"}})
        await do("delete", "pods", "p", {"preconditions": {"uid": uid}, **options})
        metadata = await do("get", "pods", "p", None)
        told.append(metadata and metadata["deletionGracePeriodSeconds"])
    await do("create", "pods", "", POD)
    await do("delete", "pods", "missing", {"preconditions": {"uid": "any"}})
    return told


async def test_the_same_writes_have_the_same_outcomes(client, api):
    store = Store()

    async def model(verb, plural, name, body):
        if verb in ("get", "create"):
            return getattr(store, verb)(plural, name or body)
        method = {"put": "put_status", "report": "patch"}.get(verb, verb)
        return getattr(store, method)(plural, name, body)

    async def real(verb, plural, name, body):
        path = api.path(plural, name) + ("/status" if verb in ("put", "report") else "")
        if verb == "get":
            return json.loads(await client.get(path))
        if verb == "delete":
            force = body.get("gracePeriodSeconds") == 0
            return json.loads(await client.delete(path, body["preconditions"]["uid"], force=force))
        send = {"create": client.post, "put": client.put}.get(verb, client.merge_patch)
        return json.loads(await send(path, body))

    assert await story(model) == await story(real)
