"""The life of an attempt: it begins, runs, and ends in a restart or with the job."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from xgbctl.job import conditions, counts, names, progress
from xgbctl.job.conditions import State
from xgbctl.job.contract import PlannedEvent, Transition
from xgbctl.job.draft import Draft
from xgbctl.job.ranks import Rank
from xgbctl.job.status import Attempt, Cause, PastAttempt

HISTORY_LENGTH = 10


def begin_first(draft: Draft, workers: int) -> Attempt:
    """Starts a job's first attempt. Pods that another controller made for it are kept running."""
    number = max([1, *(pod.attempt for pod in draft.pods.values())])
    attempt = draft.status.attempt = Attempt(number, workers, draft.timestamp)
    incarnations = [pod.incarnation for pod in draft.pods.values()]
    attempt.runtime = all(incarnations) if incarnations else _wants_runtime(draft)
    attempt.incarnation = max([int(attempt.runtime), *incarnations])
    return attempt


def begin_next(draft: Draft, previous: Attempt, workers: int, pause: float) -> Attempt:
    start = draft.timestamp + timedelta(seconds=pause)
    attempt = Attempt(previous.number + 1, workers, max(start, previous.retry_time or start))
    attempt.runtime = _wants_runtime(draft)
    attempt.incarnation = previous.incarnation + attempt.runtime
    draft.status.attempt = attempt
    # List the pods first: an old one that the cache has missed would join the new group.
    draft.plan.needs_fresh_pods = True
    return attempt


def note_finished_ranks(draft: Draft, attempt: Attempt) -> None:
    """A rank that has finished stays finished, whatever becomes of its pod."""
    numbers = {attempt.number} if draft.status.history else {attempt.number, 0}
    departed = {p.name for p in draft.observed.departed if draft.owns(p) and p.attempt in numbers}
    newly = [
        rank.number
        for rank, pod in draft.unfinished_ranks(attempt)
        if rank.name in departed or (pod and pod.finished)
    ]
    attempt.finished_ranks = sorted(attempt.finished_ranks + newly)


def note_running(draft: Draft, attempt: Attempt) -> None:
    if all(
        pod and pod.status.phase == "Running" and not (pod.deleting or pod.failed)
        for _, pod in draft.unfinished_ranks(attempt)
    ):
        if not any(conditions.holds(draft.status, s) for s in (State.RUNNING, State.RESTARTING)):
            draft.plan.transitions.append(Transition.STARTED)
        attempt.running = True
        conditions.mark_running(draft)


def end(draft: Draft, cause: Cause) -> None:
    if attempt := draft.live_attempt:
        attempt.end_time = draft.timestamp
        _remember(draft, attempt, cause)
        progress.pause(draft)


def retire(attempt: Attempt, lost: Sequence[Rank]) -> None:
    """Marks these ranks' pods to be deleted, and created again with a higher incarnation."""
    if lost:
        attempt.incarnation += 1
        attempt.replacing = attempt.replacing | {rank.name: attempt.incarnation for rank in lost}


def restart(
    draft: Draft,
    attempt: Attempt,
    cause: Cause,
    because: str,
    delay: float = 0,
    only: Sequence[Rank] = (),
) -> None:
    """Restarts all pods as a new attempt, or replaces `only` those ranks within this attempt."""
    if only:
        retire(attempt, only)
        _remember(draft, attempt, cause)
    else:
        end(draft, cause)
    if delay:
        attempt.retry_time = draft.now + timedelta(seconds=delay)
    draft.status.restarts = (draft.status.restarts or 0) + 1
    message = conditions.sentence(draft, f"is restarting because {because}")
    conditions.remove(draft, State.RUNNING)
    # Remove any earlier Restarting, so that the new one has this message and comes last.
    conditions.remove(draft, State.RESTARTING)
    conditions.put(draft, State.RESTARTING, message)
    draft.warn(State.RESTARTING.reason, f"{message} {cause.message}")
    draft.plan.transitions.append(Transition.RESTARTED)


def succeed(draft: Draft, attempt: Attempt) -> None:
    counts.update(draft, attempt.workers)
    counts.close_as_succeeded(draft, attempt.workers)
    message = conditions.sentence(draft, "is successfully completed")
    # Clients expect a Running condition even if the job was never seen running.
    conditions.mark_running(draft)
    conditions.mark_final(draft, State.SUCCEEDED, message)
    attempt.end_time = draft.timestamp
    draft.status.cause = None
    progress.pause(draft)
    progress.take_result(draft, attempt)
    draft.plan.events.append(PlannedEvent("Normal", State.SUCCEEDED.reason, message))
    draft.plan.transitions.append(Transition.SUCCESSFUL)


def fail(
    draft: Draft, cause: Cause, message: str, event_type: Literal["Normal", "Warning"] = "Normal"
) -> None:
    if attempt := draft.status.attempt:
        counts.update(draft, attempt.workers)
        counts.include_culprit(draft, cause)
    end(draft, cause)
    conditions.mark_final(draft, State.FAILED, message)
    draft.status.cause = cause
    draft.plan.events.append(
        PlannedEvent(event_type, State.FAILED.reason, f"{message} {cause.message}")
    )
    draft.plan.transitions.append(Transition.FAILED)


def _wants_runtime(draft: Draft) -> bool:
    return draft.job.metadata.annotations.get(names.RUNTIME_ANNOTATION, "").lower() == "true"


def _remember(draft: Draft, attempt: Attempt, cause: Cause) -> None:
    past = PastAttempt(attempt.number, attempt.start_time, draft.timestamp, cause)
    draft.status.history = [*draft.status.history, past][-HISTORY_LENGTH:]
