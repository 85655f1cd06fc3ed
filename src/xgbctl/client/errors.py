"""The outcomes that a caller may want to tell from other errors."""

from xgbctl.client.job import Job
from xgbctl.errors import XgbctlError


class JobNotFoundError(XgbctlError):
    """There is no such job, or it was deleted while we waited."""


class JobFailedError(XgbctlError):
    def __init__(self, job: Job) -> None:
        super().__init__(f"job {job.name} has failed: {job.cause_message}")
        self.job = job


class WaitTimeoutError(XgbctlError, TimeoutError):
    """The wait has timed out. The job itself is untouched, and goes on."""
