"""The kinds of failure that callers act on."""

import msgspec

from xgbctl.errors import XgbctlError


class KubeError(XgbctlError):
    pass


class CredentialsError(KubeError):
    pass


class UnreachableError(KubeError):
    """No whole answer came. If the request was a write, it may still have happened."""


class ApiError(KubeError):
    """The server's own refusal, in its own words."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class NotFoundError(ApiError):
    pass


class AlreadyExistsError(ApiError):
    pass


class ConflictError(ApiError):
    """The object is no longer at the resource version, or no longer has the UID, that we gave."""


class ExpiredError(ApiError):
    """The server cannot serve from this resource version or page token. List again."""


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


def api_error(http_status: int, body: bytes | msgspec.Raw) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:  # A proxy's page, not the API server's Status.
        status = _Status(message=bytes(body)[:200].decode(errors="replace").strip())
    code = status.code or http_status
    message = status.message or f"HTTP {code}"
    if code == 404:
        return NotFoundError(code, message)
    if code == 409:
        kind = AlreadyExistsError if status.reason == "AlreadyExists" else ConflictError
        return kind(code, message)
    if code == 410 or "Too large resource version" in message:
        return ExpiredError(code, message)
    return ApiError(code, message)
