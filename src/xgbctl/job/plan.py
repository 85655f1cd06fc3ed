"""Decides what to do next for a job, given the job, what is observed around it, and the time.

`plan` is level-triggered: it depends on no earlier call, and a plan that was carried out only in
part is completed by the next one. Where two steps below disagree, the earlier one wins.
"""

from datetime import datetime

from xgbctl.job import (
    attempts,
    cleanup,
    conditions,
    counts,
    deadline,
    diagnosis,
    names,
    nodes,
    progress,
    provisioning,
    quota,
    recovery,
    restart_policy,
    suspension,
)
from xgbctl.job.conditions import State
from xgbctl.job.contract import Observed, Plan, Transition
from xgbctl.job.draft import Draft
from xgbctl.job.gang import GangScheduler
from xgbctl.job.names import Kind
from xgbctl.job.spec import Spec, XGBoostJob, read_run_policy
from xgbctl.job.status import Attempt, Cause
from xgbctl.job.validation import InvalidJobError, runnable_spec


def plan(
    job: XGBoostJob, observed: Observed, now: datetime, scheduler: GangScheduler | None = None
) -> Plan:
    policy = read_run_policy(job)
    if policy.managed_by not in ("", names.MANAGED_BY_OPERATOR):
        return Plan()
    draft = Draft(job, policy, observed, now)
    if outcome := conditions.outcome(job.status):
        _after_the_finish(draft, outcome)
        return draft.finish()

    _acknowledge(draft)
    try:
        spec = runnable_spec(job)
    except InvalidJobError as error:
        message = conditions.sentence(draft, "is failed because its spec is invalid")
        attempts.fail(draft, Cause("InvalidSpec", str(error)), message, "Warning")
    else:
        _advance(draft, spec, scheduler)
    return draft.finish()


def _acknowledge(draft: Draft) -> None:
    draft.status.restarts = draft.status.restarts or 0
    if not conditions.holds(draft.status, State.CREATED):
        conditions.put(draft, State.CREATED, conditions.sentence(draft, "is created"))
        draft.plan.transitions.append(Transition.CREATED)


def _advance(draft: Draft, spec: Spec, scheduler: GangScheduler | None) -> None:
    if not draft.policy.suspend:
        suspension.resume(draft)
        draft.status.start_time = draft.status.start_time or draft.timestamp
        if draft.status.attempt is None:
            attempts.begin_first(draft, spec.workers)
            provisioning.warn_of_overrides(draft, spec, scheduler)

    if attempt := draft.live_attempt:
        attempts.note_finished_ranks(draft, attempt)
        if 0 in attempt.finished_ranks:
            attempts.succeed(draft, attempt)
            return

    if draft.policy.suspend:
        suspension.suspend(draft)
        diagnosis.report(draft, diagnosis.stuck_stopping(draft))
    else:
        _enforce_policies(draft, spec)
        if conditions.outcome(draft.status):
            return
        _run(draft, spec, scheduler)
    if draft.status.attempt and draft.status.attempt.runtime:
        nodes.attend(draft)
    counts.update(draft, spec.workers)


def _enforce_policies(draft: Draft, spec: Spec) -> None:
    if attempt := draft.live_attempt:
        _follow_resize(draft, spec, attempt)
    if (attempt := draft.live_attempt) and not _is_wrapping_up(draft, attempt):
        (recovery if attempt.runtime else restart_policy).enforce(draft, spec, attempt)
    if attempt := draft.live_attempt:
        quota.yield_if_contended(draft, attempt)
    if not conditions.outcome(draft.status):
        deadline.enforce(draft)


def _is_wrapping_up(draft: Draft, attempt: Attempt) -> bool:
    """Whether the master has succeeded and waits for its sidecars. Failures no longer count."""
    master = draft.unfinished_ranks(attempt)[0].pod
    return master is not None and master.work_done and not master.stopped


def _follow_resize(draft: Draft, spec: Spec, attempt: Attempt) -> None:
    """Restarts all pods if the number of workers has changed: each has the old WORLD_SIZE."""
    if attempt.workers != spec.workers:
        cause = Cause("Resized", f"Its workers went from {attempt.workers} to {spec.workers}.")
        attempts.restart(draft, attempt, cause, "it was resized")


def _run(draft: Draft, spec: Spec, scheduler: GangScheduler | None) -> None:
    attempt = draft.status.attempt
    assert attempt is not None
    if attempt.end_time:
        if not _clear_away(draft):
            diagnosis.report(draft, diagnosis.stuck_stopping(draft))
            return
        attempt = attempts.begin_next(draft, attempt, spec.workers, quota.pause(draft, attempt))
    if attempt.failure_seen_time:
        return  # A failure is being judged, which takes a few seconds. Create nothing meanwhile.
    obstacle = provisioning.provide(draft, spec, attempt, scheduler)
    attempts.note_running(draft, attempt)
    obstacle = obstacle or diagnosis.stuck_in_attempt(draft, attempt)
    if attempt.runtime:
        progress.follow(draft, attempt)
        obstacle = obstacle or progress.obstacle(draft, attempt)
    diagnosis.report(draft, obstacle)


def _clear_away(draft: Draft) -> bool:
    """Deletes an ended attempt's pods, and returns whether all are gone.

    The next attempt must wait for that, or a new rank could connect to an old one.
    """
    draft.delete(Kind.POD, draft.pods.values())
    if quota.has_yielded(draft):
        draft.delete(Kind.SERVICE, draft.services.values())
    return not draft.pods


def _after_the_finish(draft: Draft, outcome: State) -> None:
    cleanup.clean(draft)
    # A job with no attempt was finished by another controller, and stays as it is.
    if outcome is State.FAILED and (attempt := draft.status.attempt):
        cleanup.stop_survivors(draft)
        counts.update_after_failure(draft, attempt.workers)
        diagnosis.revise_culprit(draft, attempt)
    elif draft.status.attempt and draft.status.attempt.runtime:
        cleanup.stop_stragglers(draft)
    cleanup.expire(draft, outcome)
