"""What an API server does with writes, as far as the operator depends on it.

A real one cannot be made to lose, repeat and delay things by seed. `test_store.py` holds this one
to a real one's answers.
"""

import itertools
from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple

from tests.simulation import clock
from tests.support import jobs
from xgbctl.kube.errors import AlreadyExistsError, ApiError, ConflictError, NotFoundError


class Change(NamedTuple):
    version: int
    old: dict | None
    new: dict | None


class Store:
    """One namespace. Objects are never edited in place, so a Change stays true."""

    def __init__(self):
        self.objects = defaultdict(dict)
        self.history = defaultdict(list)
        self.version = 1
        self.listeners = []
        self._uids = itertools.count()

    def get(self, plural, name):
        if name not in self.objects[plural]:
            raise NotFoundError(404, f"{plural} {name} not found")
        return self.objects[plural][name]

    def create(self, plural, body):
        name = body["metadata"]["name"]
        if name in self.objects[plural]:
            raise AlreadyExistsError(409, f"{plural} {name} already exists")
        born = {"uid": f"uid-{next(self._uids)}", "creationTimestamp": jobs.stamp(clock.now())}
        new = merged(body, {"metadata": born | {"namespace": "team", "generation": 1}})
        if plural == "pods":
            new["status"] = {"phase": "Pending"}
        if plural == "services":
            new["spec"] = {"clusterIP": "10.96.0.2"} | new["spec"]
        return self._commit(plural, name, new)

    def put_status(self, plural, name, body):
        old = self.get(plural, name)
        for field in ("uid", "resourceVersion"):
            if body["metadata"].get(field, old["metadata"][field]) != old["metadata"][field]:
                raise ConflictError(409, f"the {field} is another")
        return self._commit(plural, name, old | {"status": body["status"]})

    def patch(self, plural, name, patch):
        old = self.get(plural, name)
        new = merged(old, patch)
        if new["metadata"]["uid"] != old["metadata"]["uid"]:
            raise ApiError(422, "metadata.uid: field is immutable")
        if new.get("spec") != old.get("spec"):
            new = merged(new, {"metadata": {"generation": old["metadata"]["generation"] + 1}})
        return self._commit(plural, name, new)

    def delete(self, plural, name, options):
        old = self.get(plural, name)
        uid = old["metadata"]["uid"]
        if options.get("preconditions", {}).get("uid", uid) != uid:
            raise ConflictError(409, "the uid is another")
        alive = plural == "pods" and old["status"]["phase"] in ("Pending", "Running")
        if alive and "nodeName" in old["spec"] and options.get("gracePeriodSeconds") != 0:
            due = jobs.stamp(clock.now() + timedelta(seconds=30))
            marks = {"deletionTimestamp": due, "deletionGracePeriodSeconds": 30}
            return self._commit(plural, name, old | {"metadata": marks | old["metadata"]})
        self._commit(plural, name, None)
        return old

    def _commit(self, plural, name, new):
        old = self.objects[plural].get(name)
        if new == old:
            return old
        self.version += 1
        if new is None:
            del self.objects[plural][name]
        else:
            new = self.objects[plural][name] = at_version(new, self.version)
        change = Change(self.version, old, new)
        self.history[plural].append(change)
        for listener in self.listeners:
            listener(plural, change)
        return new


def at_version(item, version):
    return item | {"metadata": item["metadata"] | {"resourceVersion": str(version)}}


def merged(base, patch):
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def owner_of(child):
    return next((owner["uid"] for owner in child["metadata"].get("ownerReferences", ())), None)
