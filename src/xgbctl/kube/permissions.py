"""Asks the API server what our own credentials may do."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from xgbctl.kube.client import Client
from xgbctl.kube.resources import ACCESS_REVIEWS, Resource


class Permission(NamedTuple):
    verb: str
    resource: Resource
    namespace: str = ""
    subresource: str = ""
    name: str = ""

    @property
    def target(self) -> str:
        return f"{self.resource}/{self.subresource}" if self.subresource else str(self.resource)


async def lacking(client: Client, needed: Sequence[Permission]) -> str:
    """The missing permissions, such as "get, list pods in namespace a; get nodes", or ""."""
    verdicts = await asyncio.gather(*(_is_allowed(client, permission) for permission in needed))
    missing: dict[str, list[str]] = {}
    for permission, allowed in zip(needed, verdicts, strict=True):
        if not allowed:
            place = f" in namespace {permission.namespace}" if permission.namespace else ""
            missing.setdefault(permission.target + place, []).append(permission.verb)
    return "; ".join(f"{', '.join(verbs)} {target}" for target, verbs in missing.items())


async def _is_allowed(client: Client, permission: Permission) -> bool:
    attributes = permission._asdict() | {
        "group": permission.resource.group,
        "resource": permission.resource.plural,
    }
    review = await client.post(ACCESS_REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(msgspec.json.decode(review)["status"]["allowed"])
