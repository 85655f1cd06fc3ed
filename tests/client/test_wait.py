"""`wait` and the live view, with the test writing the status."""

import asyncio
import io
import signal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from tests.client import statuses
from tests.client.statuses import HOSTILE, is_tame
from xgbctl import XgbctlError
from xgbctl.cli.curve import plot
from xgbctl.cli.live_view import LiveView
from xgbctl.client import (
    Job,
    JobFailedError,
    JobNotFoundError,
    Snapshot,
    Submission,
    WaitTimeoutError,
)

OOM = {"reason": "OOMKilled", "message": "Out of memory."}


def test_in_a_pipe_each_change_is_a_line_and_success_is_0(xgbctl, api):
    wait = xgbctl.start("submit a --wait -- train --data d --label y --output s3://b/m")
    wait.until("a: New")
    statuses.put(api, "a", "Running", ready="1/1", progress=statuses.progress(7, 0.5))
    wait.until("round 7")
    statuses.put(api, "a", "Succeeded", progress=statuses.progress(100, 0.9))
    assert wait.finish() == 0
    *lines, outcome, model = wait.output.splitlines()
    assert lines == [
        "xgboostjob.kubeflow.org/a created",
        "a: New",
        "a: Running, 1/1 ready, round 7/100, valid-auc=0.5",
        "a: round 100/100, valid-auc=0.9",
    ]
    assert outcome.startswith("a: Succeeded after")
    assert model == "Its model is in s3://b/m: xgbctl fetch a"


def test_failure_is_3_with_the_remedy_and_a_timeout_is_4(xgbctl, api):
    api.submit()
    statuses.put(api, "train", "Running", cause=OOM)
    assert xgbctl("wait train --for condition=running").endswith("train: Running\n")
    late = xgbctl.run("wait train --timeout 1s")
    assert (late.status, late.err) == (4, "job train is still Running after 1 s: Out of memory.\n")
    statuses.put(api, "train", "Failed")
    failed = xgbctl.run("wait train")
    assert failed.status == 3
    assert "more --memory" in failed.out
    assert xgbctl.run("wait train --for failed").status == 0


def test_on_a_terminal_the_view_is_live_and_an_interrupt_leaves_the_job(xgbctl, api):
    api.submit()
    wait = xgbctl.start("wait train", terminal=True).until("train-worker-1")
    for round_, value in ((10, 0.6), (50, 0.875)):
        progress = statuses.progress(round_, value, timeLeft="1m5s")
        statuses.put(api, "train", "Running", progress=progress)
        wait.until(f"round {round_}/100, valid-auc={value}, 1m5s left")
    wait.until("0.875 ┤").process.send_signal(signal.SIGINT)
    assert wait.finish() == 130
    assert wait.output.endswith("The job goes on. To stop it: xgbctl delete train\r\n")
    assert wait.output.rfind("\x1b[?25h") > wait.output.rfind("\x1b[?25l"), "the cursor is hidden"
    assert api.job("train").read()


def test_a_job_that_goes_as_soon_as_it_ends_still_has_its_outcome(xgbctl, api):
    api.submit()
    wait = xgbctl.start("wait train").until("New")
    wait.process.send_signal(signal.SIGSTOP)
    statuses.put(api, "train", "Failed", cause=OOM)
    api.delete("xgboostjobs", "train")
    wait.process.send_signal(signal.SIGCONT)
    assert wait.finish() == 3
    assert wait.output.endswith("Out of memory.\n")


def test_a_later_job_of_the_same_name_is_not_mistaken_for_ours(jobs, api):
    first = jobs.submit(Submission("a", ["smoke"]))
    jobs.delete("a")
    jobs.submit(Submission("a", ["smoke"]))
    statuses.put(api, "a", "Succeeded")
    with pytest.raises(JobNotFoundError, match="was deleted"):
        jobs.wait(first)


async def test_the_client_works_inside_a_running_event_loop(jobs, api):
    assert asyncio.get_running_loop()
    job = jobs.submit(Submission("a", ["smoke"]))
    with pytest.raises(WaitTimeoutError):
        jobs.wait(job, timeout=0.1)
    snapshots = jobs.follow("a")
    assert next(snapshots).job.state == "New"
    statuses.put(api, "a", "Failed", cause=OOM)
    with pytest.raises(JobFailedError, match="Out of memory"):
        list(snapshots)
    with pytest.raises(JobFailedError, match="Out of memory") as failure:
        jobs.wait("a")
    assert repr(failure.value.job) == f"<Job {api.namespace}/a: Failed>"


def test_a_state_that_is_out_of_reach_is_not_waited_for(jobs, api):
    api.submit()
    statuses.put(api, "train", "Succeeded")
    assert jobs.wait("train", "Running").succeeded
    with pytest.raises(XgbctlError, match="never be Suspended"):
        jobs.wait("train", "Suspended")


def picture(*seen, workers=2, width=80):
    view = LiveView()
    for status in seen:
        spec = {"xgbReplicaSpecs": {"Worker": {"replicas": workers}}}
        stored = {"apiVersion": "", "kind": "", "metadata": {}, "spec": spec, "status": status}
        view.see(Snapshot.of(msgspec.json.decode(msgspec.json.encode(stored), type=Job), []))
    console = Console(file=io.StringIO(), width=width)
    console.print(view)
    return console.file.getvalue()


def test_the_view_takes_no_control_codes_or_markup_from_a_job():
    progress = statuses.progress(1, 0.5, score=HOSTILE)
    text = picture({"ready": HOSTILE, "cause": OOM | {"message": HOSTILE}, "progress": progress})
    assert text.count("[red]x") == 3
    assert is_tame(text)


def test_rounds_that_are_done_again_leave_the_curve():
    seen = [{"progress": statuses.progress(*point)} for point in ((1, 0.5), (9, 0.875), (5, 0.75))]
    assert "0.875 ┤" in picture(*seen[:2])
    assert "0.75 ┤" in picture(*seen)


def test_a_large_job_fits_a_small_terminal():
    seen = [{"progress": statuses.progress(x, x / 7), "cause": OOM} for x in (1, 2)]
    lines = picture(*seen, workers=1024, width=60).splitlines()
    assert len(lines) <= 24
    assert any("and 1019 more" in line for line in lines)


def test_a_curve_joins_its_points():
    assert plot({0: 0, 3: 1}, 3, 2, 1) == ["⡠⠊"]
    assert plot({0: 1, 2: 1}, 4, 4, 1) == ["⠤⠤⠄ "]


@given(
    st.dictionaries(
        st.integers(0, 200), st.floats(allow_nan=False, allow_infinity=False), min_size=1
    )
)
def test_any_values_stay_inside_the_chart(points):
    lines = plot(points, 100, 20, 5)
    assert [len(line) for line in lines] == [20] * 5
    assert "".join(lines).strip()
