"""The group's states, as `states` draws them."""

import pytest

from xgbctl.runtime.group.states import GroupState, Happening, after


def story(recovers, *happenings):
    states = [GroupState.GATHERING]
    for happening in happenings:
        states.append(after(states[-1], Happening[happening], recovers))
    return " ".join(state.name for state in states[1:])


@pytest.mark.parametrize("trouble", ["RANK_LOST", "STUMBLE"])
def test_trouble_breaks_a_group_that_recovers_and_fails_any_other(trouble):
    happenings = ("ALL_PRESENT", trouble, "RANK_LOST", "ALL_PRESENT", "WORK_DONE")
    assert story(True, *happenings) == "WHOLE BROKEN BROKEN WHOLE DONE"
    assert story(False, *happenings) == "WHOLE FAILED FAILED FAILED FAILED"


@pytest.mark.parametrize("recovers", [False, True])
def test_ranks_may_come_and_go_until_all_have_been_present(recovers):
    assert story(recovers, "RANK_LOST", "ALL_PRESENT") == "GATHERING WHOLE"


def test_a_broken_group_can_still_end_and_the_first_ending_stands():
    broken = ("ALL_PRESENT", "RANK_LOST")
    assert story(True, *broken, "WORK_DONE", "ERROR") == "WHOLE BROKEN DONE DONE"
    assert story(True, *broken, "ERROR", "WORK_DONE") == "WHOLE BROKEN FAILED FAILED"
