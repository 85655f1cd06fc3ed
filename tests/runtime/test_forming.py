import contextlib
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from testbed.processes import wait_until
from tests.runtime.ranks import XGBCTL, script
from xgbctl.errors import XgbctlError
from xgbctl.runtime.process.placement import Placement, read_placement

SMOKE = [*XGBCTL, "smoke"]
EXAMPLE = Path(__file__).parents[2] / "examples/penguins/train.py"
MEET = script("""
    from xgbctl.runtime.membership import join
    with join() as member:
        world = member.meet()
        print(world.allgather(world.rank))
""")
SEES_RANK_ONE = script("""
    from xgbctl.runtime.membership import join
    with join() as member:
        while [one.rank for one in member.missing()] != [2]:
            time.sleep(0.01)
        open("two of three", "w").close()
        print(member.meet().allgather(0))
""")


def connect_when_listening(port):
    def connect():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))

    return wait_until(connect, "rank 0 to listen")


def test_xgboost_ranks_equal_the_variable_past_ten(group):
    for rank, out in enumerate(group(12).succeed(SMOKE)):
        assert f"rank {rank} of 12" in out
        assert "allreduce 78 ok" in out


def test_with_no_variables_the_group_is_one_process():
    assert "rank 0 of 1" in subprocess.check_output(SMOKE, text=True)


def test_the_example_trains_one_model(group):
    outs = group(3).succeed(script(f"import runpy; runpy.run_path('{EXAMPLE}', None, '__main__')"))
    assert len({re.search(r"holds model (\w+)", out)[1] for out in outs}) == 1
    assert float(re.search(r"held-out penguins: (\S+)", outs[0])[1]) > 0.9


def test_a_worker_waits_for_a_name_that_does_not_resolve_yet_and_a_late_master(group):
    ranks = group(2)
    unresolved = """
        import pathlib, socket
        real = socket.getaddrinfo
        def lookup(host, *rest):
            if not pathlib.Path("resolves").exists():
                pathlib.Path("asked").touch()
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
            return real("127.0.0.1", *rest)
        socket.getaddrinfo = lookup
        from xgbctl.cli.main import main
        sys.exit(main(["smoke"]))
    """
    worker = ranks.start(1, script(unresolved), MASTER_ADDR="job-master-0")
    wait_until((ranks.folder / "asked").exists, "a lookup")
    master = ranks.start(0, SMOKE)
    connect_when_listening(ranks.port).close()
    (ranks.folder / "resolves").touch()
    assert "rank 1 of 2" in ranks.wait(worker).out
    assert ranks.wait(master).status == 0


def test_the_same_port_serves_one_group_after_another(group):
    twice = script("""
        for _ in range(2):
            with xgbctl.collective() as world:
                print(world.allgather(world.rank))
    """)
    ranks = group(2)
    for _ in range(2):
        assert ranks.succeed(twice) == ["[0, 1]\n" * 2] * 2


@pytest.mark.parametrize("restarted", [0, 1])
def test_a_rank_may_restart_before_the_group_forms(group, restarted):
    ranks = group(3)
    processes = [ranks.start(0, SEES_RANK_ONE), ranks.start(1, MEET)]
    wait_until((ranks.folder / "two of three").exists, "rank 1 to join")
    processes[restarted].kill()
    processes[restarted].wait()
    processes[restarted] = ranks.start(restarted, MEET)
    processes.append(ranks.start(2, MEET))
    assert [ranks.wait(process).out for process in processes] == ["[0, 1, 2]\n"] * 3


def test_strangers_do_not_disturb_the_group(group):
    ranks = group(2)
    master = ranks.start(0, MEET)
    with connect_when_listening(ranks.port), connect_when_listening(ranks.port) as probe:
        probe.sendall(b"GET /healthz HTTP/1.1\r\nHost: job\r\n\r\n")
        refused = ranks.wait(ranks.start(1, MEET, WORLD_SIZE=3))
        assert refused.termination_message == "WORLD_SIZE is 3 here, but 2 on rank 0"
        assert ranks.wait(ranks.start(1, MEET)).out == ranks.wait(master).out == "[0, 1]\n"


def test_a_timeout_names_who_is_missing(group):
    ranks = group(3)
    master = ranks.wait(ranks.start(0, [*SMOKE, "--timeout", "0.5"]))
    worker = ranks.wait(ranks.start(1, [*SMOKE, "--timeout", "0.5"]))
    assert (master.status, worker.status) == (1, 1)
    assert "have not joined (1, 2)" in master.termination_message
    assert f"cannot reach rank 0 at 127.0.0.1:{ranks.port}" in worker.err


def test_a_port_in_use_is_named(group):
    ranks = group(2)
    with socket.create_server(("127.0.0.1", ranks.port)):
        assert f"cannot listen on MASTER_PORT {ranks.port}" in ranks.wait(ranks.start(0, SMOKE)).err


PLACED = {"MASTER_ADDR": "m", "MASTER_PORT": "9999", "WORLD_SIZE": "3", "RANK": "2"}


def test_placement():
    assert read_placement(PLACED) == Placement(2, 3, "m", 9999)
    assert read_placement({}) == Placement(0, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"MASTER_ADDR": ""}, "MASTER_ADDR not set"),
        ({"WORLD_SIZE": ""}, "WORLD_SIZE not set"),
        ({"RANK": "3"}, "RANK is '3', but must be a whole number from 0 to 2"),
        ({"MASTER_PORT": "tcp://10.0.0.1:80"}, "MASTER_PORT is 'tcp:"),
    ],
)
def test_half_a_placement_is_refused(change, message):
    with pytest.raises(XgbctlError, match=message):
        read_placement(PLACED | change)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, xgbctl; print({'xgboost', 'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
