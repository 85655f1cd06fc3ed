"""The base of the structs that API objects are decoded into."""

import msgspec


class ApiStruct(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Part of an API object. Decoding skips what is not declared, which keeps the cache small."""


class Identity(ApiStruct):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


def whole_number(annotation: str) -> int:
    """The number in an annotation, or 0 if it is empty, no whole number, or over nine digits."""
    return int(annotation) if annotation.isdecimal() and len(annotation) < 10 else 0
