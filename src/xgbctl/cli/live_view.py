"""The view of a running job: its round, time left, metric curve and pods, redrawn in place."""

from collections.abc import Iterable, Iterator

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from xgbctl.cli import wording
from xgbctl.cli.curve import plot
from xgbctl.cli.terminal import printable
from xgbctl.client import Job, RankStatus, Snapshot

_MOST_COLUMNS = 80
_CURVE_LINES = 7
_MOST_RANKS = 6
_MOST_CAUSE = 400


def display(snapshots: Iterable[Snapshot]) -> Job:
    """Returns the job as it was last seen. The last picture stays on the screen."""
    view = LiveView()
    with Live(view, refresh_per_second=4):
        for snapshot in snapshots:
            view.see(snapshot)
    return snapshot.job


class LiveView:
    """Draws a job. A status holds only the latest metric, so the curve is of the values seen."""

    def __init__(self) -> None:
        # Snapshot and curve are replaced together, because another thread draws them.
        self._seen: tuple[Snapshot, dict[int, float]] | None = None

    def see(self, snapshot: Snapshot) -> None:
        now, points = snapshot.job.progress, {}
        if self._seen and self._seen[0].job.progress.metric == now.metric:
            points = self._seen[1]
        if now.round is not None and now.value is not None:
            # Drop the points of later rounds: a restart from a checkpoint does them again.
            points = {x: y for x, y in points.items() if x < now.round} | {now.round: now.value}
        self._seen = snapshot, points

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self._seen is None:
            return
        snapshot, points = self._seen
        job, width = snapshot.job, min(options.max_width, _MOST_COLUMNS)
        yield _header(job)
        if job.progress.rounds or job.progress.phase:
            yield ""
            yield _bar(job, width)
        if len(points) > 1 and job.progress.rounds and not options.ascii_only:
            yield ""
            yield from _chart(points, job.progress.rounds, width)
        yield ""
        yield from _ranks(snapshot.ranks)
        yield ""
        if job.cause_message and not job.finished:
            yield _text(job.cause_message[:_MOST_CAUSE], "yellow")
        elif job.status.history and not job.finished:
            past = job.status.history[-1]
            message = f"{wording.span(past.end_time)} ago: {past.cause.message[:_MOST_CAUSE]}"
            yield _text(message, "dim")


def _text(text: str, style: str = "") -> Text:
    """Unlike a string, a Text is never read as markup."""
    return Text(printable(text), style)


def _state(state: str) -> Text:
    return _text(state, wording.STATE_COLOURS.get(state.split(" ")[0], ""))


def _header(job: Job) -> Text:
    ready = f"{job.status.ready} ready" if job.status.ready and not job.finished else ""
    facts = filter(None, (ready, wording.restarts(job), wording.run_time(job)))
    parts = [_text(job.name, "bold"), _state(job.state), *(_text(fact, "dim") for fact in facts)]
    return Text("   ").join(parts)


def _bar(job: Job, width: int) -> RenderableType:
    now, words = job.progress, _text(wording.progress(job))
    if not now.rounds:
        return words
    room = max(10, width - len(words) - 2)
    row = Table.grid(padding=(0, 2))
    row.add_row(ProgressBar(now.rounds, now.round or 0, room, complete_style="cyan"), words)
    return row


def _chart(points: dict[int, float], rounds: int, width: int) -> Iterator[Text]:
    high, low = f"{max(points.values()):.4g}", f"{min(points.values()):.4g}"
    margin = max(len(high), len(low))
    room = max(10, width - margin - 2)
    labels = [high, *[""] * (_CURVE_LINES - 2), low]
    for label, line in zip(labels, plot(points, rounds, room, _CURVE_LINES), strict=True):
        axis = f"{label:>{margin}} {'┤' if label else '│'}"
        yield Text.assemble((axis, "dim"), (line, "cyan"), no_wrap=True)
    yield Text(f"{'':>{margin}} └{f' round {rounds}':─>{room}}", "dim", no_wrap=True)


def _ranks(ranks: list[RankStatus]) -> Iterator[RenderableType]:
    shown, others = wording.telling_ranks(ranks, _MOST_RANKS)
    table = Table("RANK", "POD", "STATE", "NODE", box=None, pad_edge=False, header_style="dim")
    for rank in shown:
        table.add_row(str(rank.number), _text(rank.pod_name), _state(rank.state), _text(rank.node))
    yield table
    if others:
        yield _text(others, "dim")
