import socket

import pytest

from tests.runtime.ranks import script


def reducing(misbehaviour, grace=10):
    """Ranks that allreduce for ever, and run `misbehaviour` before the fifth time."""
    return script(f"""
        import itertools, numpy, xgboost, xgbctl.runtime.world
        xgbctl.runtime.world.GRACE_SECONDS = {grace}
        with xgbctl.collective() as world:
            for step in itertools.count():
                if step == 5:
                    {misbehaviour}
                xgboost.collective.allreduce(numpy.ones(9), xgboost.collective.Op.SUM)
    """)


@pytest.mark.parametrize(("culprit", "suffix"), [(0, ""), (2, " (on rank 2)")])
def test_every_rank_gives_the_real_cause(group, culprit, suffix):
    ranks = group(3).run(reducing(f"if world.rank == {culprit}: raise KeyError('age')"))
    for rank in ranks:
        assert (rank.status, rank.termination_message) == (1, f"KeyError: 'age'{suffix}")
        assert "KeyError: 'age'" in rank.err.splitlines()[-1]
        assert (rank.ending.rank, rank.ending.permanent) == (culprit, True)
        assert "socket" not in rank.err.lower()


@pytest.mark.parametrize("victim", [0, 1])
def test_survivors_of_a_killed_rank_exit_so_as_to_be_retried(group, victim):
    ranks = group(3).run(reducing(f"if world.rank == {victim}: os.kill(os.getpid(), 9)"))
    del ranks[victim]
    for rank in ranks:
        assert (rank.status, rank.ending.rank, rank.ending.permanent) == (141, victim, False)
        assert rank.termination_message.startswith(f"lost rank {victim}:")
        assert f"lost rank {victim}:" in rank.err


def test_a_survivor_that_is_stuck_is_ended(group):
    stuck, _ = group(2).run(reducing("os._exit(9) if world.rank else time.sleep(600)", grace=0.5))
    assert stuck.status == 141
    assert stuck.termination_message.startswith("lost rank 1:")


@pytest.mark.parametrize("leave", ["break", "sys.exit(0)"])
def test_leaving_early_is_an_error_and_no_hang(group, leave):
    cause = group(2).fail(reducing(f"if world.rank == 1: {leave}"))
    assert cause.startswith("rank 1 left the group while others still needed it")


def test_waiting_for_a_message_from_a_rank_that_left_is_an_error(group):
    lonely = script("""
        from xgbctl.runtime.membership import join
        with join() as member:
            world = member.meet()
            if world.rank == 1:
                world.broadcast(None)
    """)
    assert group(2).fail(lonely).startswith("rank 0 left the group")


def test_no_rank_succeeds_if_another_fails_at_the_very_end(group):
    late = script("""
        from xgbctl.runtime.membership import join
        with join() as member:
            world = member.meet()
            if world.rank == 0:
                time.sleep(0.5)
                raise OSError("disk full")
    """)
    assert group(2).fail(late) == "OSError: disk full"


def test_a_collective_that_outlives_python_does_not_crash_the_exit(group):
    """Now and then, a failure leaves XGBoost's collective in place. Here it always stays."""
    unfinalized = script("""
        import xgboost
        xgboost.collective.finalize = lambda: None
        with xgbctl.collective():
            raise KeyError("age")
    """)
    assert group(2).fail(unfinalized).startswith("KeyError: 'age'")


def test_a_child_that_outlives_its_rank_keeps_neither_its_link_nor_its_port(group):
    forking = script("""
        from xgbctl.runtime.membership import join
        with join() as member:
            if member.meet().rank == 0:
                if os.fork() == 0:
                    while not os.path.exists("over"):
                        time.sleep(0.05)
                os._exit(9)
    """)
    ranks = group(2)
    try:
        assert ranks.run(forking)[1].status == 141
        socket.create_server(("127.0.0.1", ranks.port)).close()
    finally:
        (ranks.folder / "over").touch()
