"""Checks at start, so that a bad install fails with one line and not with a stream of retries."""

import asyncio

import msgspec

from xgbctl.errors import XgbctlError
from xgbctl.job.names import Kind
from xgbctl.kube.client import Client
from xgbctl.kube.errors import ApiError, NotFoundError, UnreachableError
from xgbctl.kube.resources import ACCESS_REVIEWS, Resource
from xgbctl.operator.scope import JOBS, Permission, Scope


async def check(client: Client, scope: Scope) -> None:
    try:
        await _check_resources(client, scope)
        await _check_permissions(client, scope)
    except UnreachableError as error:
        raise XgbctlError(f"{error}; check that it is up, and the kubeconfig's context") from error
    except ApiError as error:
        remedy = "; renew the credentials" if error.code == 401 else ""
        raise XgbctlError(f"the API server refused us: {error}{remedy}") from error


async def _check_resources(client: Client, scope: Scope) -> None:
    if not await _is_served(client, JOBS):
        raise XgbctlError(f"the CRD {JOBS} is not installed; run: kubectl apply -k manifests")
    if scope.scheduler and not await _is_served(client, groups := scope.resource(Kind.POD_GROUP)):
        raise XgbctlError(
            f"the CRD {groups} is not installed; install {scope.scheduler.name}, "
            "or leave out --gang-scheduler-name"
        )


async def _is_served(client: Client, resource: Resource) -> bool:
    try:
        group = msgspec.json.decode(await client.get(resource.group_path))
    except NotFoundError:
        return False
    return any(entry["name"] == resource.plural for entry in group["resources"])


async def _check_permissions(client: Client, scope: Scope) -> None:
    needed = scope.permissions()
    verdicts = await asyncio.gather(*(_is_allowed(client, permission) for permission in needed))
    missing: dict[str, list[str]] = {}
    for permission, allowed in zip(needed, verdicts, strict=True):
        if not allowed:
            place = f" in namespace {permission.namespace}" if permission.namespace else ""
            missing.setdefault(permission.target + place, []).append(permission.verb)
    if missing:
        listing = "; ".join(f"{', '.join(verbs)} {target}" for target, verbs in missing.items())
        files = "manifests/operator/rbac.yaml" + (
            " and manifests/gang-rbac.yaml" if scope.scheduler else ""
        )
        raise XgbctlError(f"permission is missing to {listing}. Grant it as in {files}")


async def _is_allowed(client: Client, permission: Permission) -> bool:
    attributes = permission._asdict() | {
        "group": permission.resource.group,
        "resource": permission.resource.plural,
    }
    review = await client.post(ACCESS_REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(msgspec.json.decode(review)["status"]["allowed"])
