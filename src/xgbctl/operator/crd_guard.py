"""Under a CRD that prunes our status fields we would forget every attempt, so we must not act.

The schema is read from the server's OpenAPI, which takes no permission; the CRD itself would.
"""

import asyncio
import contextlib
from typing import Any

import msgspec
import structlog

from xgbctl.job import names
from xgbctl.job.status import Status
from xgbctl.kube.client import Client
from xgbctl.kube.errors import KubeError
from xgbctl.operator.endpoints import Readiness
from xgbctl.operator.scope import JOBS

log = structlog.get_logger()

_SCHEMA_NAME = f"org.kubeflow.{names.VERSION}.{names.Kind.JOB}"
_UNFIT_POLL_SECONDS = 1
_FIT_POLL_SECONDS = 15


class _Components(msgspec.Struct):
    schemas: dict[str, msgspec.Raw]


class _Document(msgspec.Struct):
    components: _Components


class CrdGuard:
    def __init__(self, client: Client, readiness: Readiness) -> None:
        self._client = client
        self._readiness = readiness
        self._url: str | None = None
        self._pruned: list[str] | None = None
        self._alarm = asyncio.Event()

    async def until_fit(self) -> None:
        while (pruned := await self._pruned_fields()) != []:
            if pruned:
                self._complain(pruned)
            await asyncio.sleep(_UNFIT_POLL_SECONDS)

    async def until_unfit(self) -> None:
        while not await self._pruned_fields():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._alarm.wait(), _FIT_POLL_SECONDS)
            self._alarm.clear()
        self._readiness.obstacle = "the CRD has changed"

    def raise_alarm(self) -> None:
        """A write has just lost fields, which is news that should not wait for the next poll."""
        self._alarm.set()

    def _complain(self, pruned: list[str]) -> None:
        problem = (
            f"the installed CRD {JOBS} would prune status.{', status.'.join(pruned)}; "
            "run: kubectl apply -f manifests/crd.yaml"
        )
        if self._readiness.obstacle != problem:
            self._readiness.obstacle = problem
            log.error(problem)

    async def _pruned_fields(self) -> list[str] | None:
        """None if there is no telling just now."""
        try:
            index = msgspec.json.decode(await self._client.get("/openapi/v3"))
            # The address holds a hash of the document, so a large one is fetched only on change.
            url = index["paths"][JOBS.group_path.lstrip("/")]["serverRelativeURL"]
            if url != self._url:
                document = msgspec.json.decode(await self._client.get(url), type=_Document)
                schema = msgspec.json.decode(document.components.schemas[_SCHEMA_NAME])
                status = schema.get("properties", {}).get("status", schema)
                self._url, self._pruned = (
                    url,
                    _undeclared(msgspec.inspect.type_info(Status), status),
                )
        except (KubeError, KeyError, msgspec.DecodeError) as error:
            log.warning("cannot read the CRD's schema", error=repr(error))
            return None
        return self._pruned


def _undeclared(type_: msgspec.inspect.Type, schema: dict[str, Any], path: str = "") -> list[str]:
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return []
    match type_:
        case msgspec.inspect.UnionType(types=(present, *_)):
            return _undeclared(present, schema, path)
        case msgspec.inspect.ListType(item_type=item):
            return _undeclared(item, schema.get("items", {}), path)
        case msgspec.inspect.StructType(fields=fields):
            declared, missing = schema.get("properties", {}), []
            for field in fields:
                name = field.encode_name
                if name in declared:
                    missing += _undeclared(field.type, declared[name], f"{path}{name}.")
                else:
                    missing.append(path + name)
            return missing
    return []
