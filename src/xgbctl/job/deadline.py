"""`activeDeadlineSeconds`."""

from xgbctl.job import attempts
from xgbctl.job.draft import Draft
from xgbctl.job.status import Cause


def enforce(draft: Draft) -> None:
    seconds, start = draft.policy.active_deadline_seconds, draft.status.start_time
    if seconds is None or start is None or not draft.has_elapsed(seconds, start):
        return
    explanation = f"The job was active for longer than its activeDeadlineSeconds, {seconds}."
    if obstacle := draft.status.cause:
        explanation += f" {obstacle.reason}: {obstacle.message}"
    attempts.fail(
        draft,
        Cause("DeadlineExceeded", explanation),
        f"Job {draft.name} has failed because it was active longer than specified deadline",
    )
