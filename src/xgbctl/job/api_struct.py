"""What the types of this package share."""

import msgspec


class ApiStruct(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Part of an API object. Decoding skips what is not declared, which keeps the cache small."""


class Identity(ApiStruct):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


def whole_number(annotation: str) -> int:
    """0 for what is absent or is no such number."""
    return int(annotation) if annotation.isdecimal() and len(annotation) < 10 else 0
