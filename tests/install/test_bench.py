"""The benchmark's own arithmetic, which decides what the docs claim."""

from types import SimpleNamespace

from bench.results import OURS, Results


def test_contenders_take_turns_and_a_row_has_the_median_and_the_range():
    results, order, seconds = Results(), [], iter([1, 10, 30, 5, 2, 20])
    contenders = [SimpleNamespace(name=name) for name in (OURS, "peer")]
    results.alternate(
        "work", contenders, 3, lambda one: order.append(one.name) or {"s": next(seconds)}
    )
    assert order == [OURS, "peer", "peer", OURS, OURS, "peer"]
    assert results.table().endswith("| work: s | 2 (1 to 5) | 20 (10 to 30) |  |")


def test_a_target_is_judged_against_the_best_peer_that_ran():
    results = Results()
    for name, seconds in {OURS: 6, "slow": 100, "quick": 10}.items():
        results.add("work", name, {"s": seconds})
    results.ahead("work: s", 2, "absent")
    results.ahead("work: s", 2, "slow", "quick", "absent")
    results.ahead("work: s", 2, "quick", above=4)
    results.at_most("work: s", 5)
    assert results.table().rpartition(" | ")[2].removesuffix(" |").split("; ") == [
        "1.67x quick, of 2x: **missed**",
        "3.00x quick above the floor, of 2x: met",
        "at most 5: **missed**",
    ]
