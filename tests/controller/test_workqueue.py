import asyncio
import itertools

import pytest

from tests.support.waiting import in_background
from xgbctl.controller.cache import Key
from xgbctl.controller.controller import Controller
from xgbctl.controller.expectations import EXPIRY_SECONDS, Expectations
from xgbctl.controller.tasks import race
from xgbctl.controller.workqueue import WorkQueue

pytestmark = pytest.mark.looptime

A, B = Key("team", "a"), Key("team", "b")


def now():
    return asyncio.get_running_loop().time()


async def drain(queue):
    taken = []
    try:
        while True:
            taken.append(await asyncio.wait_for(queue.get(), 100))
    except TimeoutError:
        return taken


async def test_adds_of_a_waiting_key_merge():
    queue = WorkQueue("test", share=8)
    for key in (A, B, A):
        queue.add(key)
    assert await drain(queue) == [A, B]


async def test_adds_during_a_pass_cause_one_more_pass_after_it():
    queue = WorkQueue("test", share=8)
    queue.add(A)
    await queue.get()
    queue.add(A)
    queue.add(A)
    assert await drain(queue) == []
    queue.done(A)
    assert await drain(queue) == [A]


@pytest.mark.parametrize("delays", [(5, 20), (20, 5)])
async def test_the_earlier_of_two_delayed_adds_wins(delays):
    queue, start = WorkQueue("test", share=8), now()
    for delay in delays:
        queue.add_after(A, delay)
    queue.done(await queue.get())
    assert now() - start == pytest.approx(5, abs=0.01)
    assert await drain(queue) == []


async def test_failures_double_the_delay_up_to_a_minute_and_a_success_resets_it():
    times = []

    async def reconcile(_):
        times.append(now())
        if len(times) == 17:
            return 1
        if len(times) < 19:
            raise RuntimeError("a bug")
        return None

    async with in_background(Controller("test", 1).run(reconcile, [A])):
        await asyncio.sleep(1000)
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    expected = [*(0.005 * 2**n for n in range(14)), 60, 60, 1, 0.005]
    assert gaps == pytest.approx(expected, abs=0.002)


async def test_a_key_that_hangs_or_fails_holds_up_no_other():
    done = []

    async def reconcile(key):
        if key.name == "hangs":
            await asyncio.sleep(1000)
        if key.name == "fails":
            raise ValueError
        done.append(key)

    backlog = [Key("team", "hangs"), Key("team", "fails"), A, B]
    async with in_background(Controller("test", 4).run(reconcile, backlog)):
        await asyncio.sleep(1)
    assert done == [A, B]


async def test_a_namespace_with_a_backlog_leaves_workers_for_the_others():
    done = {}

    async def reconcile(key):
        await asyncio.sleep(10 if key.namespace == "busy" else 0)
        done[key] = now() - start

    start, backlog = now(), [Key("busy", str(number)) for number in range(20)]
    async with in_background(Controller("test", 4).run(reconcile, [*backlog, A])):
        await asyncio.sleep(1000)
    assert (done[A], list(done)[1:], done[backlog[-1]]) == (0, backlog, 100)


@pytest.mark.parametrize(("takes", "finishes"), [(0.5, True), (5, False)])
async def test_a_pass_gets_a_second_to_finish_on_shutdown(takes, finishes):
    done = []

    async def reconcile(key):
        await asyncio.sleep(takes)
        done.append(key)

    async with in_background(Controller("test", 1).run(reconcile, [A, B])):
        await asyncio.sleep(0.1)
    await asyncio.sleep(100)
    assert done == [A] * finishes


async def test_expectations_hold_until_each_is_seen():
    expectations = Expectations()
    expectations.expect("job", ["a", "b"])
    expectations.settle("job", ["a", "a", "unrelated"])
    expectations.settle("another job", ["b"])
    assert expectations.unmet_for("job") == EXPIRY_SECONDS
    assert expectations.unmet_for("another job") is None
    expectations.settle("job", ["b"])
    assert expectations.unmet_for("job") is None


async def test_an_expectation_that_is_never_seen_expires():
    expectations = Expectations()
    expectations.expect("job", ["a"])
    await asyncio.sleep(expectations.unmet_for("job"))
    assert expectations.unmet_for("job") is None


async def test_a_task_that_dies_takes_its_siblings_with_it_once_they_have_cleaned_up():
    cleaned = []

    async def sibling():
        try:
            await asyncio.sleep(1000)
        finally:
            await asyncio.sleep(1)
            cleaned.append(True)

    async def dies():
        raise KeyError

    with pytest.raises(KeyError):
        await race(sibling(), dies())
    assert cleaned
