import subprocess
import sys

import pytest

from tests.simulation.run import simulate
from xgbctl.controller.expectations import Expectations

QUICK = range(200)


@pytest.mark.parametrize("first", QUICK[::50])
def test_no_invariant_is_broken(first):
    broken = {seed: v for seed in range(first, first + 50) if (v := simulate(seed).violations)}
    assert not broken, "see one with: python -m tests.simulation --replay SEED"


def test_a_seed_replays_the_same_in_another_process():
    def replay(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--replay=7"]
        return subprocess.check_output(command, env={"PYTHONHASHSEED": hash_seed}, text=True)

    assert replay("1").splitlines() == replay("2").splitlines() == simulate(7).trace != []


def is_caught(rules, **options):
    violations = (v for seed in QUICK for v in simulate(seed, **options).violations)
    return any(rule in violation for violation in violations for rule in rules)


def test_taking_out_expectations_is_caught(monkeypatch):
    monkeypatch.setattr(Expectations, "expect", lambda *_: None)
    assert is_caught(["is not repeated"])


def test_taking_out_the_uid_precondition_is_caught():
    def sabotage(method, body):
        if method == "DELETE":
            del body["preconditions"]

    assert is_caught(["nothing foreign", "a reason that is on record"], sabotage=sabotage)


def test_taking_out_the_status_guard_is_caught():
    def sabotage(method, body):
        if method == "PUT":
            del body["metadata"]["resourceVersion"]

    assert is_caught(["a final state never changes"], sabotage=sabotage)
