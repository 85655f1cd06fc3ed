import asyncio
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest

from tests.support.proxy import Proxy
from tests.support.waiting import eventually, in_background
from xgbctl.controller.cache import Key
from xgbctl.controller.election import Election, NotLeaderError, Timing
from xgbctl.kube.client import Client
from xgbctl.kube.credentials import find_credentials

LEASE_SECONDS = 3


class Candidate:
    def __init__(self, election, answers):
        self.election = election
        self._answers = answers
        self.started = self.stopped = None

    @property
    def is_watching(self):
        """The server has answered its list of the Lease, and then its watch."""
        return self._answers.count(("GET", 200)) >= 2

    async def work(self):
        self.started = time.monotonic()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.1)
            self.stopped = time.monotonic()


@pytest.fixture
async def enter(api):
    async def enter(lease=LEASE_SECONDS, server=None):
        timing, answers = Timing(lease), []
        config = api.plane.write_kubeconfig(api.plane.admin_token, server=server)
        client = Client(
            find_credentials(str(config)),
            timeout=timing.request,
            on_response=lambda *answer: answers.append(answer),
        )
        await stack.enter_async_context(client)
        candidate = Candidate(Election(client, Key(api.namespace, "lock"), timing), answers)
        leading = candidate.election.lead(candidate.work)
        candidate.task = await stack.enter_async_context(in_background(leading))
        return candidate

    async with AsyncExitStack() as stack:
        yield enter


async def leader(enter, **options):
    candidate = await enter(**options)
    await eventually(lambda: candidate.started)
    return candidate


async def until_renewed_for(api, seconds):
    """Until the Lease shows a renewal that is this much later than now."""
    since = datetime.now(UTC)

    def renewed_after():
        return datetime.fromisoformat(api.get("leases", "lock")["spec"]["renewTime"]) - since

    await eventually(lambda: renewed_after().total_seconds() > seconds)


async def test_one_of_several_leads_for_as_long_as_it_renews(enter, api):
    candidates = [await enter() for _ in range(3)]
    await eventually(lambda: all(each.started or each.is_watching for each in candidates))
    await eventually(lambda: any(each.started for each in candidates))
    await until_renewed_for(api, LEASE_SECONDS)
    [winner] = [candidate for candidate in candidates if candidate.started]
    assert (winner.election.leading, winner.stopped) == (True, None)
    lease = api.get("leases", "lock")["spec"]
    assert lease["holderIdentity"] == winner.election.identity
    assert lease["renewTime"] > lease["acquireTime"]


async def test_a_cancelled_leader_stops_its_work_and_then_hands_over(enter, api):
    first, second = await leader(enter, lease=600), await enter(lease=600)
    first.task.cancel()
    await eventually(lambda: second.started)
    assert first.stopped < second.started
    assert api.get("leases", "lock")["spec"]["leaseTransitions"] == 1
    with pytest.raises(NotLeaderError):
        first.election.ensure_leading()


async def test_a_cancelled_standby_leaves_the_lease_alone(enter, api):
    first, second = await leader(enter, lease=600), await enter(lease=600)
    await eventually(lambda: second.is_watching)
    second.task.cancel()
    await asyncio.wait([second.task])
    assert api.get("leases", "lock")["spec"]["holderIdentity"] == first.election.identity


@pytest.mark.parametrize("mode", ["hang", "refuse"])
async def test_a_leader_that_cannot_renew_stops_before_another_starts(enter, plane, mode):
    with Proxy(plane) as proxy:
        first, second = await leader(enter, server=proxy.url), await enter()
        proxy.mode = mode
        if mode == "refuse":
            proxy.cut()
        await eventually(lambda: second.started)
        assert first.stopped < second.started
        assert isinstance(first.task.exception(), NotLeaderError)


async def test_a_leader_that_was_frozen_may_not_write_before_it_has_noticed(enter):
    candidate = await leader(enter)
    candidate.election.ensure_leading()
    time.sleep(Timing(LEASE_SECONDS).renew_deadline)  # The freeze: it blocks the leader's loop.
    with pytest.raises(NotLeaderError):
        candidate.election.ensure_leading()


async def test_a_leader_survives_a_cut_connection_and_an_edit_of_its_lease(enter, api):
    with Proxy(api.plane) as proxy:
        candidate = await leader(enter, server=proxy.url)
        proxy.cut()
        api.patch("leases", "lock", {"metadata": {"labels": {"edited": "yes"}}})
        await until_renewed_for(api, Timing(LEASE_SECONDS).renew_deadline)
        assert (candidate.election.leading, candidate.stopped) == (True, None)


@pytest.mark.parametrize("how", ["taken", "deleted"])
async def test_a_leader_whose_lease_is_gone_stops(enter, api, how):
    candidate = await leader(enter)
    if how == "taken":
        api.patch("leases", "lock", {"spec": {"holderIdentity": "another"}})
    else:
        api.delete("leases", "lock")
    with pytest.raises(NotLeaderError, match="taken or deleted"):
        await candidate.task
    assert candidate.stopped


@pytest.mark.parametrize("year", [2000, 2999])
async def test_a_standby_waits_out_the_holders_duration_whatever_its_clock_says(enter, api, year):
    spec = {"holderIdentity": "another", "leaseDurationSeconds": 2}
    spec["renewTime"] = f"{year}-01-01T00:00:00.000000Z"
    api.create("leases", {"metadata": {"name": "lock"}, "spec": spec})
    began = time.monotonic()
    assert (await leader(enter, lease=600)).started - began >= 2
