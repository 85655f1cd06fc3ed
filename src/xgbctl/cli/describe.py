"""Show why a job waits or failed and what to do about it, then its ranks, attempts and progress."""

import argparse
import itertools
import shlex
from typing import TYPE_CHECKING

from xgbctl.cli import cluster, wording
from xgbctl.cli.terminal import (
    Table,
    is_terminal,
    paint,
    printable,
    printable_lines,
    show,
    tamed,
    wrapped,
)

if TYPE_CHECKING:
    from xgbctl.client import Description, Job

_MOST_WARNINGS = 8
_INDENT = 12
_BRIEF = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cluster.add_job_argument(parser)
    cluster.add_cluster_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    described = cluster.jobs_of(arguments).describe(arguments.name)
    show(headline(described.job), *trouble(described))
    for title, lines in (
        ("", _facts(described.job)),
        ("Ranks", _ranks(described)),
        ("Attempts", _attempts(described.job)),
        ("Warnings", _warnings(described)),
    ):
        if lines:
            show("", *([paint(title, "bold")] if title else []), *lines)
    return 0


def headline(job: "Job") -> str:
    state = paint(printable(job.state), wording.STATE_COLOURS.get(job.state))
    took = f" after {wording.run_time(job)}" if job.finished and wording.run_time(job) else ""
    return f"{paint(printable(job.name), 'bold')}: {state}{took}"


def trouble(described: "Description") -> list[str]:
    """The cause, the culprit's last words and the remedy."""
    why = described.explanation
    if why is None:
        return []
    last_lines = [tamed(line.text).expandtabs() for line in described.last_lines]
    # xgbctl's own commands give their last line as the cause too.
    is_known = bool(last_lines) and why.message.endswith(f": {last_lines[-1].partition(': ')[2]}")
    return [
        *_field("Why", _prose(f"{why.reason}. {why.message}")),
        *_field("Its log", [] if is_known else [paint(line, "dim") for line in last_lines]),
        *_field("What to do", _prose(why.advice)),
        *_field("", [paint(printable(f"  {command}"), "bold") for command in why.commands]),
    ]


def _prose(text: str) -> list[str]:
    return [part for line in printable_lines(text) for part in wrapped(line, _INDENT)]


def _field(name: str, lines: list[str]) -> list[str]:
    labels = itertools.chain([name and f"{name}:"], itertools.repeat(""))
    return [f"{label:<{_INDENT}}{line}" for label, line in zip(labels, lines, strict=False)]


def _brief(message: str) -> str:
    """The tables repeat what is said in full above them, or in `get -o yaml`."""
    is_long = is_terminal() and len(message) > _BRIEF
    return f"{message[: _BRIEF - 3]}..." if is_long else message


def _facts(job: "Job") -> list[str]:
    limit = job.spec.get("runPolicy", {}).get("backoffLimit")
    counted = f"{job.status.retries} of {'unlimited' if limit is None else limit} retries used"
    checkpoint = job.progress.checkpoint_round
    facts = {
        "Namespace": job.namespace,
        "Age": wording.span(job.metadata.creation_timestamp),
        "Image": job.image,
        "Command": shlex.join(job.command),
        "Progress": wording.progress(job),
        "Checkpoint": f"round {checkpoint}" if checkpoint and not job.succeeded else "",
        "Model": job.model or "",
        "Restarts": f"{job.status.restarts or 0}, with {counted}",
    }
    return [f"{name + ':':<{_INDENT}}{printable(value)}" for name, value in facts.items() if value]


def _ranks(described: "Description") -> list[str]:
    rows = [
        (
            rank.number,
            rank.pod_name,
            rank.state,
            rank.node or "-",
            wording.span(rank.pod.metadata.creation_timestamp) if rank.pod else "-",
        )
        for rank in described.ranks
    ]
    return Table("RANK", "POD", "STATE", "NODE", "AGE", colours=wording.STATE_COLOURS).lines(rows)


def _attempts(job: "Job") -> list[str]:
    """A pod that is replaced in place adds an entry, but begins no new attempt."""
    rows = [
        (
            past.number,
            f"{wording.span(past.end_time)} ago",
            past.cause.reason,
            _brief(past.cause.message),
        )
        for past in job.status.history
    ]
    if (now := job.status.attempt) and not job.failed and (job.succeeded or not now.end_time):
        when = f"{wording.span(now.end_time)} ago" if now.end_time else "now"
        rows.append(
            (now.number, when, job.state, f"for {wording.span(now.start_time, now.end_time)}")
        )
    return Table("ATTEMPT", "WHEN", "WHAT", "DETAIL").lines(rows) if rows else []


def _warnings(described: "Description") -> list[str]:
    rows = [
        (
            f"{wording.span(e.time)} ago" if e.time else "-",
            e.involved_object.name,
            e.reason,
            _brief(e.message),
        )
        for e in described.warnings[-_MOST_WARNINGS:]
    ]
    return Table("WHEN", "OBJECT", "REASON", "MESSAGE").lines(rows) if rows else []
