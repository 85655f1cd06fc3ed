"""Jobs that compete for a real ResourceQuota, under an operator whose clock runs fast.

The operator's waits for quota add up to half a minute. What matters is how they compare with one
another, so all of them are shortened alike.
"""

import asyncio
import selectors
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from structlog.testing import capture_logs

from testbed.processes import wait_until
from tests.support import jobs
from xgbctl.controller.events import Recorder
from xgbctl.controller.tasks import race
from xgbctl.kube.client import Client
from xgbctl.kube.credentials import find_credentials
from xgbctl.operator.manager import Manager
from xgbctl.operator.scope import Scope

SPEED = 10


class FastSelector(selectors.DefaultSelector):
    def select(self, timeout=None):
        return super().select(timeout and timeout / SPEED)


class FastLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(FastSelector())
        self._epoch, self._began = datetime.now(UTC), time.monotonic()

    def time(self):
        return (time.monotonic() - self._began) * SPEED

    def now(self):
        return self._epoch + timedelta(seconds=self.time())


@pytest.fixture
def fast_operator(api):
    """Serves the test's namespace from a thread, with the rights that the manifests give."""
    token = api.plane.service_account_token("xgbctl-system", "xgbctl-operator")
    kubeconfig = str(api.plane.write_kubeconfig(token))
    loop, stop = FastLoop(), asyncio.Event()

    async def serve():
        async with Client(find_credentials(kubeconfig)) as client:
            parts = (Scope(api.namespace), client, client, Recorder(client, "tester"))
            manager = Manager(*parts, workers=4, on_pruned=pytest.fail, now=loop.now)
            await race(manager.run(lambda work: work()), stop.wait())

    with closing(loop), ThreadPoolExecutor(1) as thread, capture_logs() as log:
        served = thread.submit(loop.run_until_complete, serve())
        yield
        loop.call_soon_threadsafe(stop.set)
        served.result()
    assert not [line for line in log if line.get("exc_info")]


@pytest.mark.usefixtures("fast_operator")
def test_two_jobs_that_each_hold_part_of_a_quota_both_finish(api):
    quota = {"metadata": {"name": "room"}, "spec": {"hard": {"pods": "4"}}}
    api.create("resourcequotas", quota)
    wait_until(lambda: api.get("resourcequotas", "room")["status"], "the quota to be counted")
    # Their masters' account is missing at first, so that each gets its two workers and no more.
    both = []
    for name in ("first", "second"):
        manifest = jobs.job(name, cleanPodPolicy="All")
        jobs.replica(manifest, "Master")["template"]["spec"]["serviceAccountName"] = "late"
        both.append(api.submit(manifest).until_pods(2))
    api.create("serviceaccounts", {"metadata": {"name": "late"}})
    # An Event, because the cause in the status may be gone again before the test looks.
    both[0].until(
        lambda: any("exceeded quota: room" in e["message"] for e in both[0].events()), "a refusal"
    )

    everyone = list(both)
    while both:
        whole = wait_until(lambda: [job for job in both if len(job.pods) == 3], "a whole job", 90)
        both.remove(whole[0])
        whole[0].start().report("master-0", jobs.exited(0)).until_state("Succeeded").until_pods(0)
    causes = [past["cause"] for job in everyone for past in job.status.get("history", ())]
    assert {cause["reason"] for cause in causes} == {"ExceededQuota"}
    assert all("exceeded quota: room" in cause["message"] for cause in causes)
