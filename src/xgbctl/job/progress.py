"""`status.progress` of a runtime job, and what its ranks' reports add to the diagnosis."""

import msgspec

from xgbctl.job.draft import Draft
from xgbctl.job.ranks import ranks
from xgbctl.job.status import Attempt, Cause, ProgressStatus
from xgbctl.protocol.reports import Progress, read_ending

INTERVAL_SECONDS = 5
# An ordinary start or replacement is over sooner, and is no cause for a warning.
_LONG_WAIT_SECONDS = 30


def follow(draft: Draft, attempt: Attempt) -> None:
    """Chooses the ranks to ask for a report, and copies the latest report into the status.

    The master is asked first. If it does not answer, a worker can report that it is missing.
    """
    running = [
        pod.status.pod_ip
        for _, pod in draft.unfinished_ranks(attempt)
        if pod and pod.status.phase == "Running" and pod.status.pod_ip and not pod.deleting
    ]
    draft.plan.ranks_to_ask = tuple(running[:2])
    report, before = draft.observed.report, draft.status.progress
    if report is None:
        return
    # A new master reports round 0 until a survivor has sent it the model, so keep the old figures.
    if before and report.progress.phase in ("Starting", "Loading", "Waiting"):
        after = _stalled(before, report.progress.phase)
        after.checkpoint_round = report.progress.checkpoint_round or before.checkpoint_round
    else:
        after = _as_status(report.progress)
    if before is None or before.update_time is None:
        _save(draft, after)
        return
    is_news = msgspec.structs.replace(after, update_time=before.update_time) != before
    if is_news and draft.has_elapsed(INTERVAL_SECONDS, before.update_time):
        _save(draft, after)


def pause(draft: Draft) -> None:
    """Clears the phase and the time left, because nothing is training."""
    if draft.status.progress:
        draft.status.progress = _stalled(draft.status.progress, phase="")


def take_result(draft: Draft, attempt: Attempt) -> None:
    """Copies the final figures from the master's termination message, which needs no poll."""
    name = ranks(draft.name, 0)[0].name
    for pod in (draft.pods.get(name), *(p for p in draft.observed.departed if p.name == name)):
        ended = pod.main.state.terminated if pod and pod.main else None
        if attempt.runtime and ended and (result := read_ending(ended.message).progress):
            _save(draft, _as_status(result))
            return


def obstacle(draft: Draft, attempt: Attempt) -> Cause | None:
    report = draft.observed.report
    long_missed = (
        {m.rank for m in report.missing if m.seconds >= _LONG_WAIT_SECONDS} if report else ()
    )
    for rank, _ in draft.unfinished_ranks(attempt):
        if rank.number in long_missed and rank.name not in attempt.replacing:
            message = f"The group is waiting for pod {rank.name} (rank {rank.number}) to join."
            return Cause("WaitingForRank", message, rank.name)
    if draft.status.progress and (error := draft.status.progress.checkpoint_error):
        return Cause("CheckpointFailed", f"Training goes on without checkpoints: {error}")
    return None


def _stalled(progress: ProgressStatus, phase: str) -> ProgressStatus:
    return msgspec.structs.replace(progress, phase=phase, seconds_left=None, time_left="")


def _save(draft: Draft, progress: ProgressStatus) -> None:
    draft.status.progress = msgspec.structs.replace(progress, update_time=draft.now)


def _as_status(progress: Progress) -> ProgressStatus:
    status = ProgressStatus(**msgspec.structs.asdict(progress))
    if progress.value is not None:
        status.score = f"{progress.metric}={progress.value:.5g}"
    if progress.seconds_left is not None:
        status.time_left = _duration(progress.seconds_left)
    return status


def _duration(seconds: int) -> str:
    minutes, hours = seconds // 60, seconds // 3600
    if hours:
        return f"{hours}h{minutes % 60}m"
    return f"{minutes}m{seconds % 60}s" if minutes else f"{seconds}s"
