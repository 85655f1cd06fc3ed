"""What the API server serves, and under which schema. Asking takes no permission."""

from typing import Any

import msgspec

from xgbctl.kube.client import Client
from xgbctl.kube.errors import NotFoundError
from xgbctl.kube.resources import Resource


class _Components(msgspec.Struct):
    schemas: dict[str, msgspec.Raw]


class _Document(msgspec.Struct):
    components: _Components


async def is_served(client: Client, resource: Resource) -> bool:
    try:
        group = msgspec.json.decode(await client.get(resource.group_path))
    except NotFoundError:
        return False
    return any(entry["name"] == resource.plural for entry in group["resources"])


async def schema_url(client: Client, resource: Resource) -> str:
    """The URL of the resource's OpenAPI document. Raises `KeyError` until a new CRD is published.

    The URL holds a hash of the document, which is large, so fetch that only when the URL changes.
    """
    index = msgspec.json.decode(await client.get("/openapi/v3"))
    return str(index["paths"][resource.group_path.lstrip("/")]["serverRelativeURL"])


async def pruned_status_fields(
    client: Client, url: str, resource: Resource, kind: str, status: type
) -> list[str]:
    """The fields of `status` that the CRD does not declare. Raises `KeyError` like `schema_url`."""
    document = msgspec.json.decode(await client.get(url), type=_Document)
    version = resource.api_version.rpartition("/")[2]
    name = ".".join([*reversed(resource.group.split(".")), version, kind])
    schema = msgspec.json.decode(document.components.schemas[name])
    declared = schema.get("properties", {}).get("status", schema)
    return _undeclared(msgspec.inspect.type_info(status), declared)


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
