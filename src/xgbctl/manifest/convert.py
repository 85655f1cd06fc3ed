"""Rewrites a job of the retired API group, or one that was exported, so that it can be applied."""

import json
import re
from collections.abc import Iterator
from typing import Any

from xgbctl.errors import XgbctlError
from xgbctl.job import names
from xgbctl.job.names import Role
from xgbctl.job.spec import Json, RestartPolicy
from xgbctl.manifest.check import LEGACY_GROUP, is_job, title

_LEGACY_VERSIONS = (f"{LEGACY_GROUP}/v1alpha1", f"{LEGACY_GROUP}/v1")
_LEGACY_CONTAINER = "xgboostjob"
_POLICY_FIELDS = (
    "cleanPodPolicy",
    "ttlSecondsAfterFinished",
    "activeDeadlineSeconds",
    "backoffLimit",
    "schedulingPolicy",
)
_SERVER_FIELDS = (
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "managedFields",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_LEGACY_LABELS = {
    "group-name": names.OPERATOR_LABEL,
    "job-name": names.JOB_LABEL,
    "replica-type": names.REPLICA_TYPE_LABEL,
    "replica-index": names.REPLICA_INDEX_LABEL,
    "job-role": names.JOB_ROLE_LABEL,
}


def convert(documents: list[Json]) -> tuple[list[Json], list[str]]:
    """Returns the documents, other kinds untouched, and what their owner should know."""
    # Copy through JSON. That undoes YAML aliases, so an edit changes only one place.
    converted: list[Json] = json.loads(json.dumps(documents, default=str))
    legacy = any(is_job(d) and d.get("apiVersion") in _LEGACY_VERSIONS for d in converted)
    notes: list[str] = []
    for document in converted:
        subject = f"{document['kind']} {_mapping(document, 'metadata').get('name', '')}".strip()
        if is_job(document):
            notes += (f"{subject}: {note}" for note in _convert_job(document))
        if legacy:
            notes += (
                f"{subject}: it selects on the label {label}; pods now carry {new} instead"
                for label, new in _LEGACY_LABELS.items()
                if label in _selected_labels(document)
            )
    return converted, notes


def _convert_job(job: Json) -> Iterator[str]:
    version = job.get("apiVersion")
    legacy = version in _LEGACY_VERSIONS
    if legacy:
        job["apiVersion"] = names.API_VERSION
    yield from _strip_server_fields(job)
    spec = _mapping(job, "spec")
    _move_policies(job, spec)
    replicas = _mapping(spec, "xgbReplicaSpecs")
    for key in list(replicas):
        replica = _mapping(replicas, key)
        if key.capitalize() not in replicas and key.capitalize() in list(Role):
            replicas[key.capitalize()] = replicas.pop(key)
        if key.capitalize() == Role.MASTER and replica.get("replicas") is None:
            replica["replicas"] = 1
        template = _mapping(replica, "template")
        _discard(template, "apiVersion", "kind")
        _discard(_mapping(template, "metadata"), "creationTimestamp")
        if not template.get("metadata"):
            _discard(template, "metadata")
        if legacy:
            _rename_container(template)
            _rename_own_labels(template)
        if (
            version == _LEGACY_VERSIONS[1]
            and replica.get("restartPolicy") == RestartPolicy.EXIT_CODE
        ):
            yield f"{key} now retries on every exit code from 128, not only 130, 137, 138 and 143"


def _strip_server_fields(job: Json) -> Iterator[str]:
    _discard(job, "status")
    metadata = _mapping(job, "metadata")
    _discard(metadata, *_SERVER_FIELDS)
    _discard(_mapping(metadata, "annotations"), names.LAST_APPLIED_ANNOTATION)
    if not metadata.get("annotations"):
        _discard(metadata, "annotations")
    if metadata.pop("ownerReferences", None):
        yield "removed ownerReferences: a job whose owner is missing would be deleted at once"


def _move_policies(job: Json, spec: Json) -> None:
    for field in _POLICY_FIELDS:
        if (value := spec.pop(field, None)) is not None:
            policy = spec["runPolicy"] = spec.get("runPolicy") or {}
            if not isinstance(policy, dict) or policy.setdefault(field, value) != value:
                raise XgbctlError(
                    f"{title(job)}: spec.{field} and spec.runPolicy disagree; keep only one of them"
                )


def _rename_container(template: Json) -> None:
    listed = _mapping(template, "spec").get("containers")
    containers = [c for c in listed if isinstance(c, dict)] if isinstance(listed, list) else []
    main = next((c for c in containers if c.get("name") == _LEGACY_CONTAINER), None)
    if main is None:
        return
    if any(container.get("name") == names.CONTAINER for container in containers):
        raise XgbctlError(
            f"container {_LEGACY_CONTAINER} must become {names.CONTAINER}, "
            "but another one has that name; rename that one first"
        )
    main["name"] = names.CONTAINER
    for part in _mappings_within(template):
        for key in ("containerName", "kubectl.kubernetes.io/default-container"):
            if part.get(key) == _LEGACY_CONTAINER:
                part[key] = names.CONTAINER


def _rename_own_labels(template: Json) -> None:
    """Points variables that read the pod's old labels at the new ones, or they would be empty."""
    own = _mapping(_mapping(template, "metadata"), "labels")
    for part in _mappings_within(template):
        match = re.fullmatch(r"metadata\.labels\['(.+)'\]", str(part.get("fieldPath")))
        if match and match[1] in _LEGACY_LABELS and match[1] not in own:
            part["fieldPath"] = f"metadata.labels['{_LEGACY_LABELS[match[1]]}']"


def _selected_labels(document: Json) -> set[str]:
    labels = set()
    for part in _mappings_within(document):
        labels |= {*_mapping(part, "selector"), *_mapping(part, "matchLabels")}
        if "operator" in part and isinstance(part.get("key"), str):
            labels.add(part["key"])
    return labels


def _mappings_within(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _mappings_within(item)


def _mapping(parent: Json, key: str) -> Json:
    """The mapping under `key`, or {} for any other value, which the later check reports."""
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _discard(mapping: Json, *keys: str) -> None:
    for key in keys:
        mapping.pop(key, None)
