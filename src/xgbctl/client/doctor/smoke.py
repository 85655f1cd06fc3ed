"""The last of `doctor`'s checks: a real job whose ranks find one another and exchange data."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Sequence

from xgbctl.client.doctor.checkup import Finding, Verdict
from xgbctl.client.job import Job
from xgbctl.client.observe.description import describe
from xgbctl.client.session import Session
from xgbctl.client.submit.submission import Submission

CHECK = "smoke job"

_RANKS = 3
# Causes that waiting does not cure, so the check gives up at once.
_HOPELESS = {"ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "FailedCreatePod"}


def submission(image: str, pull_secrets: Sequence[str], timeout: float) -> Submission:
    """The smoke job. Its deadline and TTL remove it if `doctor` is killed before it can."""
    return Submission(
        f"xgbctl-doctor-{secrets.token_hex(3)}",
        ["smoke"],
        image=image,
        pull_secrets=pull_secrets,
        workers=_RANKS,
        # A namespace with a quota refuses pods that request no CPU or memory.
        cpu="100m",
        memory="512Mi",
        retries=0,
        deadline=int(timeout) + 60,
        ttl=60,
    )


async def judge(session: Session, job: Job, timeout: float) -> Finding:
    from xgbctl.client.observe.following import until

    def is_settled(job: Job) -> bool:
        return job.finished or bool(job.status.cause and job.status.cause.reason in _HOPELESS)

    began = time.monotonic()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            job = await until(session, job, is_settled)
    seconds = time.monotonic() - began
    if job.succeeded:
        detail = f"{_RANKS} ranks passed a broadcast and an allreduce in {seconds:.0f} s"
        return Finding(CHECK, Verdict.OK, detail)
    described = await describe(session, job.name)
    why = described.explanation.message if described.explanation else "No cause is known."
    last = f" It printed: {described.last_lines[-1].text}" if described.last_lines else ""
    hint = " Name the trainer's image with --image." if "pull" in why.lower() else ""
    detail = f"it is {described.job.state} after {seconds:.0f} s. {why}{last}{hint}"
    return Finding(CHECK, Verdict.FAILED, detail)
