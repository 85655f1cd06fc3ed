"""Runtime jobs through the operator. Small servers on loopback addresses answer for the pods."""

import asyncio
import gzip
import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import pytest

from tests.support import jobs
from tests.support.waiting import eventually
from xgbctl.operator import pollers
from xgbctl.protocol import reports


def loopback_address():
    return "127." + ".".join(str(secrets.randbelow(250) + 1) for _ in range(3))


@contextmanager
def pod_that_answers(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.wfile.write(answer())

    asked = []
    with ThreadingHTTPServer((loopback_address(), reports.PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_address[0], asked
        server.shutdown()


def ok(body, headers=b""):
    return b"HTTP/1.0 200 OK\r\n" + headers + b"\r\n" + body


@pytest.mark.usefixtures("operator")
def test_progress_reaches_kubectl_and_a_lost_pod_alone_is_replaced(api):
    job = api.submit(jobs.runtime_job()).start()
    [service] = api.all("services").values()
    variables = job.pods["train-worker-0"]["spec"]["containers"][0]["env"]
    assert {"name": "XGBCTL_MASTER_IP", "value": service["spec"]["clusterIP"]} in variables

    progress = {"phase": "Training", "round": 7, "metric": "auc", "value": 0.5, "secondsLeft": 9}
    report = json.dumps({"jobUid": job.read()["metadata"]["uid"], "progress": progress}).encode()
    with pod_that_answers(lambda: ok(report)) as (address, _):
        job.report("master-0", jobs.running() | {"podIP": address})
        job.until(lambda: "progress" in job.status, "the progress")
    row = api.plane.kubectl("get", "xgboostjobs", "-n", api.namespace).stdout.splitlines()[1]
    assert row.split()[5:] == ["7", "auc=0.5", "9s"]

    before = job.uids
    api.delete("pods", "train-master-0")
    job.until_state("Restarting").until_pods()
    assert len(job.start().uids & before) == 2
    job.report("master-0", jobs.exited(0)).until(lambda: not api.all("services"), "no Service")


@pytest.mark.usefixtures("operator")
@pytest.mark.parametrize("loss", ["not ready", "gone"])
def test_an_unready_pod_is_replaced_only_once_its_node_is_lost(api, loss):
    def set_ready(status):
        conditions = [{"type": "Ready", "status": status}]
        api.call("PATCH", "/api/v1/nodes/node/status", {"status": {"conditions": conditions}})

    api.call("POST", "/api/v1/nodes", {"metadata": {"name": "node"}})
    set_ready("True")
    job = api.submit(jobs.runtime_job()).start()
    before = job.uids
    job.report("worker-1", jobs.running() | {"conditions": [{"type": "Ready", "status": "False"}]})
    job.until(lambda: job.status["ready"] == "2/3", "the pod to count as unready")
    assert job.uids == before

    if loss == "gone":
        api.call("DELETE", "/api/v1/nodes/node")
    else:
        set_ready("Unknown")
    assert "train-worker-1" in job.until_cause("NodeLost")
    job.until(lambda: len(job.uids - before) == 1 and len(job.uids) == 3, "a replacement")
    api.call("DELETE", "/api/v1/nodes/node")


@pytest.mark.parametrize(
    "answer",
    [
        ok(b'{"jobUid": "another job"}'),
        ok(b'{"jobUid": "uid", "progress": {"round": -1}}'),
        ok(b'{"jobUid": "uid", "progress": {"value": 1e999}}'),
        ok(b'{"jobUid": "uid", "progress": {"model": "%s"}}' % (b"x" * 2000)),
        ok(b'{"jobUid": "uid"}' + b" " * 20_000),
        ok(b'{"jobUid": "uid", "x": ' + b"[" * 15_000),
        ok(b'{"jobUid": "\xff"}'),
        ok(gzip.compress(b'{"jobUid": "uid"}', mtime=0), b"Content-Encoding: gzip\r\n"),
        b'HTTP/1.0 302 Found\r\nLocation: /elsewhere\r\n\r\n{"jobUid": "uid"}',
        b"\x00\x01 not HTTP",
        ok(b'{"jobUid": "uid"}'),
    ],
    ids=lambda answer: repr(answer[17:60]),
)
async def test_only_a_small_well_formed_report_of_the_same_job_is_believed(answer):
    heard = asyncio.Event()
    followed = pollers.Pollers(client=None, enqueue=lambda key: heard.set())
    # The second pod is asked only if the first is not believed.
    fallback = ok(b'{"jobUid": "uid", "progress": {"round": 2}}')
    with (
        pod_that_answers(lambda: answer) as (first, asked),
        pod_that_answers(lambda: fallback) as (second, _),
    ):
        async with followed.running():
            followed.follow("key", "uid", (first, second))
            await heard.wait()
            believed = followed.reports["key"].progress.round != 2
    assert (believed, asked) == (answer == ok(b'{"jobUid": "uid"}'), ["/progress"])


async def test_a_pod_that_answers_a_byte_at_a_time_is_given_up_on():
    hung_up = asyncio.Event()

    async def trickle(reader, writer):
        writer.write(ok(b"{"))
        while not reader.at_eof() and not writer.is_closing():
            writer.write(b" ")
            await asyncio.sleep(0.05)
        hung_up.set()

    address = loopback_address()
    async with (
        await asyncio.start_server(trickle, address, reports.PORT),
        aiohttp.ClientSession() as session,
    ):
        assert await pollers.fetch(session, address, timeout=0.3) == b""
        await eventually(hung_up.is_set)
