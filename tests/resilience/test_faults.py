"""Two operators behind a faulty proxy, with 200 jobs in flight throughout."""

import asyncio
import itertools
import json
import random
import signal
from contextlib import ExitStack

import pytest

from testbed.control_plane import ControlPlane
from tests.resilience import impatient_operator
from tests.resilience.faulty_proxy import FaultyProxy
from tests.support import jobs
from tests.support.api import Api, Refused
from tests.support.load import load_on
from tests.support.operator import Operator, install, until_crd_is_served
from tests.support.waiting import eventually, in_background
from xgbctl.job import conditions

IN_FLIGHT = 200
STORIES = ["succeeds", "is killed once", "fails"]
# A delete that is cut short can leave its pod marked and still there, for Kubernetes to collect.
CONTROLLERS = ["serviceaccount", "podgc"]
LONGEST_LIFE_SECONDS = 480
# Each fault goes on until it has hit this many requests. Every 429 costs its request a second.
HITS = {"429": 50, "500 before": 400, "500 after": 300, "cut after": 150}


class Deployment:
    """Keeps two operators running, with a token that can be revoked."""

    def __init__(self, plane, server, stack):
        self._plane, self._stack = plane, stack
        self._tokens = itertools.count()
        self._token_file = plane.folder / "operator-token"
        self.issue_token()
        self._config = plane.write_kubeconfig("", namespace="xgbctl-system", server=server)
        config = json.loads(self._config.read_text())
        config["users"][0]["user"] = {"tokenFile": str(self._token_file)}
        self._config.write_text(json.dumps(config))
        self.replicas = []
        # The first two are to be killed and frozen, and a short Lease hastens each takeover.
        # Their successors need the usual one, to go on leading while the API server restarts.
        self._lease_seconds = itertools.chain([5, 5], itertools.repeat(15))

    def issue_token(self):
        secret, system = f"token{next(self._tokens)}", "--namespace=xgbctl-system"
        self._plane.kubectl(system, "create", "secret", "generic", secret)
        self._secret = secret
        bound = ["--bound-object-kind=Secret", f"--bound-object-name={secret}"]
        self._token_file.write_text(
            self._plane.kubectl(system, "create", "token", "xgbctl-operator", *bound).stdout
        )

    def rotate_token(self):
        old = self._secret
        self.issue_token()
        self._plane.kubectl("--namespace=xgbctl-system", "delete", "secret", old)

    async def keep_up(self):
        while True:
            self.replicas = [replica for replica in self.replicas if replica.process.poll() is None]
            if len(self.replicas) < 2:
                operator = Operator(
                    self._plane,
                    f"--leader-elect-lease-duration={next(self._lease_seconds)}",
                    kubeconfig=self._config,
                    script=impatient_operator.__file__,
                )
                self.replicas.append(self._stack.enter_context(operator))
            await asyncio.sleep(1)

    async def until_both_watch(self):
        def watching():
            alive = (replica for replica in self.replicas if replica.process.poll() is None)
            return sum(replica.has_logged("ready") for replica in alive)

        await eventually(lambda: watching() == 2, timeout=120)

    async def leader(self, but=None):
        def find():
            alive = (r for r in self.replicas if r is not but and r.process.poll() is None)
            return next((replica for replica in alive if replica.has_logged("leading")), None)

        return await eventually(find, timeout=120)


async def live(load, number, faults):
    name, story = f"job{number}", STORIES[number % len(STORIES)]
    await load.submit(jobs.job(name, workers=1, policy="ExitCode"))
    await load.start(name, workers=1)
    # Jobs train for different times, so that each fault meets some in every stage of their life.
    await asyncio.wait([faults], timeout=random.Random(number).uniform(0, 40))
    if story == "is killed once":
        await load.report(f"{name}-worker-0", jobs.exited(137))
        await load.start(name, workers=1, attempt=2)
    await load.report(f"{name}-master-0", jobs.exited(int(story == "fails")))
    status = await load.until_finished(name)

    restarts = int(story == "is killed once")
    expected = "Failed" if story == "fails" else "Succeeded"
    assert (name, conditions.outcome(status), status.restarts) == (name, expected, restarts)


def state_of(plane, name):
    pods = plane.kubectl.get("pods", f"--selector=training.kubeflow.org/job-name={name}")["items"]
    return f"{name} is stuck: {plane.kubectl.get('xgboostjob', name).get('status')}\n{pods}"


async def until_the_present_is_compacted(plane):
    api = Api(plane, "default")
    path = api.path("leases")
    version = api.call("GET", path)["metadata"]["resourceVersion"]

    def is_compacted():
        try:
            api.call("GET", path, resourceVersion=version, resourceVersionMatch="Exact")
        except Refused as refusal:
            return "too old" in str(refusal)

    await eventually(is_compacted, timeout=120)


async def inflict_faults(plane, proxy, deployment):
    await deployment.leader()
    # The server goes on accepting the old token for 10 s, which the next faults put to use.
    await asyncio.to_thread(deployment.rotate_token)
    for proxy.fault in HITS:
        await eventually(lambda: proxy.seen[proxy.fault] >= HITS[proxy.fault], timeout=120)
    proxy.fault = None
    # A fault that finds nothing to hit, as when both operators are new, is repeated.
    await eventually(lambda: proxy.cut() or proxy.seen["cut"], timeout=120)
    while not proxy.seen[401]:
        try:
            await eventually(lambda: proxy.seen[401], timeout=15)
        except TimeoutError:
            await asyncio.to_thread(deployment.rotate_token)

    killed = await deployment.leader()
    killed.process.kill()
    frozen = await deployment.leader(but=killed)
    frozen.process.send_signal(signal.SIGSTOP)
    await deployment.leader(but=frozen)
    frozen.process.send_signal(signal.SIGCONT)
    assert await eventually(frozen.process.poll) == 1

    # The events that dead watches miss are compacted away, or go with the server's memory.
    await deployment.until_both_watch()
    await eventually(lambda: proxy.silence() or proxy.seen["silent"], timeout=120)
    await until_the_present_is_compacted(plane)
    plane.stop_apiserver()
    await asyncio.to_thread(plane.start_apiserver)
    await eventually(lambda: proxy.seen[410], timeout=120)


@pytest.mark.timeout(900)
async def test_every_job_ends_right_and_no_pod_is_made_twice():
    flags = ["--etcd-compaction-interval=1s"]
    with (
        ControlPlane(controllers=CONTROLLERS, apiserver_flags=flags) as plane,
        ExitStack() as stack,
    ):
        install(plane)
        until_crd_is_served(plane)
        async with FaultyProxy(plane).running() as proxy, load_on(plane, "default") as load:
            deployment, numbers = Deployment(plane, proxy.url, stack), itertools.count()

            async def keep_one_in_flight():
                while not faults.done():
                    number = next(numbers)
                    try:
                        await asyncio.wait_for(live(load, number, faults), LONGEST_LIFE_SECONDS)
                    except TimeoutError:
                        pytest.fail(state_of(plane, f"job{number}"))

            async with in_background(deployment.keep_up()), asyncio.TaskGroup() as tasks:
                faults = tasks.create_task(inflict_faults(plane, proxy, deployment))
                for _ in range(IN_FLIGHT):
                    tasks.create_task(keep_one_in_flight())
            await asyncio.to_thread(stack.close)

    total = next(numbers)
    print(f"{total} jobs; at the proxy: {dict(proxy.seen)}")
    assert all(
        proxy.seen[fault]
        for fault in ("429", "500 before", "500 after", "cut after", "cut", "silent")
    )
    assert {name: len(uids) for name, uids in load.pod_uids.items()} == {
        f"job{number}-{rank}-0": 2 if STORIES[number % len(STORIES)] == "is killed once" else 1
        for number in range(total)
        for rank in ("master", "worker")
    }
