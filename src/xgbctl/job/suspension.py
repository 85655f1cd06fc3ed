"""`suspend`: while it is true, the job has no pods, Services or PodGroup."""

from xgbctl.job import attempts, conditions
from xgbctl.job.conditions import State
from xgbctl.job.contract import PlannedEvent
from xgbctl.job.draft import Draft
from xgbctl.job.names import Kind
from xgbctl.job.status import Cause

REASON = "Suspended"
_RESUMED = "XGBoostJobResumed"


def suspend(draft: Draft) -> None:
    attempts.end(draft, Cause(REASON, "The job was suspended."))
    if not conditions.holds(draft.status, State.SUSPENDED):
        message = conditions.sentence(draft, "is suspended")
        conditions.remove(draft, State.RESTARTING)
        if conditions.holds(draft.status, State.RUNNING):
            conditions.put(
                draft, State.RUNNING, message, value=False, reason=State.SUSPENDED.reason
            )
        conditions.put(draft, State.SUSPENDED, message)
        draft.plan.events.append(PlannedEvent("Normal", State.SUSPENDED.reason, message))
    draft.delete(Kind.POD, draft.pods.values())
    draft.delete(Kind.SERVICE, draft.services.values())
    draft.delete(Kind.POD_GROUP, filter(None, [draft.pod_group]))


def resume(draft: Draft) -> None:
    if conditions.holds(draft.status, State.SUSPENDED):
        message = conditions.sentence(draft, "is resumed")
        conditions.put(draft, State.SUSPENDED, message, value=False, reason=_RESUMED)
        draft.plan.events.append(PlannedEvent("Normal", _RESUMED, message))
        draft.status.start_time = draft.timestamp
