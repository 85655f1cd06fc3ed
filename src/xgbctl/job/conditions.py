"""A job's conditions, in Kubeflow's words and order. kubectl shows the last one as STATE."""

from enum import StrEnum

import msgspec

from xgbctl.job.draft import Draft
from xgbctl.job.status import Condition, Status


class State(StrEnum):
    CREATED = "Created"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"

    @property
    def reason(self) -> str:
        return f"XGBoostJob{self}"


def find(status: Status, state: State) -> Condition | None:
    return next((condition for condition in status.conditions if condition.type == state), None)


def holds(status: Status, state: State) -> bool:
    condition = find(status, state)
    return condition is not None and condition.status == "True"


def outcome(status: Status) -> State | None:
    """Succeeded or Failed, which are final; None until then."""
    return next((state for state in (State.SUCCEEDED, State.FAILED) if holds(status, state)), None)


def sentence(draft: Draft, predicate: str) -> str:
    return f"XGBoostJob {draft.name} {predicate}."


def put(draft: Draft, state: State, message: str, *, value: bool = True, reason: str = "") -> None:
    """Sets a condition. A new status or reason moves it to the end of the list.

    If only the message differs, the condition stays as it is.
    """
    now, old = draft.timestamp, find(draft.status, state)
    new = Condition(state.value, str(value), reason or state.reason, message, now, now)
    if old and old.status == new.status:
        if old.reason == new.reason:
            return
        new.last_transition_time = old.last_transition_time
    remove(draft, state)
    others = draft.status.conditions
    draft.status.conditions = [new, *others] if state is State.CREATED else [*others, new]


def remove(draft: Draft, state: State) -> None:
    draft.status.conditions = [c for c in draft.status.conditions if c.type != state]


def mark_running(draft: Draft) -> None:
    remove(draft, State.RESTARTING)
    put(draft, State.RUNNING, sentence(draft, "is running"))


def mark_final(draft: Draft, state: State, message: str) -> None:
    """Adds Succeeded or Failed. Running turns False, and keeps its place, reason and times."""
    remove(draft, State.RESTARTING)
    draft.status.conditions = [
        msgspec.structs.replace(c, status="False") if c.type == State.RUNNING else c
        for c in draft.status.conditions
    ]
    put(draft, state, message)
    draft.status.completion_time = draft.timestamp
