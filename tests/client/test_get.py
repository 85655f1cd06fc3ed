"""`get`, and the habits that all the commands take from kubectl."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from testbed.processes import free_ports
from tests.client import statuses
from tests.client.shell import rows
from tests.client.statuses import HOSTILE, is_tame
from tests.support.proxy import Proxy
from xgbctl.cli.parsing import COMMANDS
from xgbctl.client import Job
from xgbctl.client.session import JOBS, connect
from xgbctl.kube.credentials import find_credentials
from xgbctl.kube.resources import Selection

PROGRAMS = Path(sys.executable).parent


def test_the_table_shows_state_progress_and_cause(xgbctl, api):
    for name in ("new", "training", "won"):
        api.submit(name=name)
    cause = {"reason": "OOMKilled", "message": "Out of memory."}
    progress = statuses.progress(40, 0.91, timeLeft="1m5s")
    statuses.put(
        api, "training", "Running", ready="2/3", restarts=1, progress=progress, cause=cause
    )
    statuses.put(api, "won", "Succeeded", progress={"model": "s3://b/m"})
    new, training, won = rows(xgbctl("get -o wide"))
    assert (new["STATE"], won["STATE"], won["MODEL"]) == ("New", "Succeeded", "s3://b/m")
    del training["AGE"]
    assert list(training.values()) == [
        *("training", "Running", "2/3", "1", "40/100", "valid-auc=0.91", "1m5s", "OOMKilled"),
        *("trainer", "-", "Out of memory."),
    ]
    assert xgbctl("get won --no-headers").split()[:2] == ["won", "Succeeded"]


def test_json_and_yaml_are_what_kubectl_prints(xgbctl, api):
    api.submit(container={"args": ["é", "y", "1e3"]})
    api.patch(
        "xgboostjobs", "train", {"metadata": {"labels": {"a": "b"}, "annotations": {"c": ""}}}
    )
    statuses.put(api, "train", "Running")
    expected = api.plane.kubectl.get("xgboostjob", "train", f"--namespace={api.namespace}")
    assert json.loads(xgbctl("get train -o json")) == expected
    assert yaml.safe_load(xgbctl("get -oyaml"))["items"] == [expected]
    assert xgbctl("get -o name") == "xgboostjob.kubeflow.org/train\n"
    assert xgbctl("delete xgboostjob.kubeflow.org/train").endswith("/train deleted\n")
    assert json.loads(xgbctl("get -o json"))["items"] == []
    assert xgbctl.run("get") == (0, "", f"No jobs found in namespace {api.namespace}.\n")


async def test_a_list_holds_the_jobs_of_every_page(api):
    for name in "abcde":
        api.submit(name=name)
    async with connect(find_credentials(), None, command=str) as session:
        found = await session.all(Selection(JOBS, api.namespace, page_size=2), Job)
    assert [job.name for job in found] == list("abcde")


def test_namespaces_and_selectors(xgbctl, api, monkeypatch):
    for name in "abcde":
        xgbctl(f"submit {name} -l group={api.namespace}-{name < 'd'} -- smoke")
    monkeypatch.setenv("KUBECONFIG", "/missing")
    flags = f"--kubeconfig {api.plane.kubeconfig} --context=testbed"
    assert len(rows(xgbctl(f"-n {api.namespace} {flags} get"))) == 5
    found = rows(xgbctl(f"get -A -l group={api.namespace}-True {flags}"))
    assert [(row["NAMESPACE"], row["NAME"]) for row in found] == [(api.namespace, n) for n in "abc"]
    assert "no job a in namespace default" in xgbctl.refuses(f"get a {flags}")


def test_a_watch_prints_each_visible_change_once_and_outlasts_a_broken_connection(xgbctl, api):
    api.submit()
    with Proxy(api.plane) as proxy:
        kubeconfig = api.plane.write_kubeconfig(api.plane.admin_token, server=proxy.url)
        watch = xgbctl.start(f"get -w -n {api.namespace} --kubeconfig {kubeconfig}").until("New")
        api.patch("xgboostjobs", "train", {"metadata": {"labels": {"in": "no-column"}}})
        statuses.put(api, "train", "Running")
        watch.until("Running")
        proxy.cut()
        api.delete("xgboostjobs", "train")
        lines = watch.until("Deleted").output.splitlines()
    states = [line.split()[1] for line in lines if not line.startswith("watch failed")]
    assert states == ["STATE", "New", "Running", "Deleted"]


@pytest.mark.parametrize("line", ["get -o wide", "get -o json", "get -o yaml", "describe train"])
def test_a_jobs_text_cannot_control_the_terminal(xgbctl, api, line):
    api.submit(container={"image": HOSTILE, "args": [HOSTILE]})
    cause = {"reason": HOSTILE, "message": HOSTILE, "pod": HOSTILE}
    times = {"startTime": statuses.stamp(), "endTime": statuses.stamp()}
    statuses.put(
        api,
        "train",
        HOSTILE,
        ready=HOSTILE,
        cause=cause,
        history=[{"number": 1, "cause": cause, **times}],
        progress=dict.fromkeys(("phase", "score", "timeLeft"), HOSTILE),
    )
    out = xgbctl(line)
    assert "owned" in out
    # YAML has no escape outside double quotes, and is data: it keeps a mark of text direction.
    assert is_tame(out.replace("\u202e", "") if "yaml" in line else out)


def test_colour_is_for_terminals_only(xgbctl, api, monkeypatch):
    api.submit()
    statuses.put(api, "train", "Failed")
    assert "\x1b[31mFailed" in xgbctl.start("get", terminal=True).until("Failed").output
    assert "\x1b" not in xgbctl.start("get").until("Failed").output
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in xgbctl.start("get", terminal=True).until("Failed").output


def test_a_closed_pipe_ends_it_quietly(api):
    api.submit()
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([PROGRAMS / "xgbctl", "get"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("line", ["get", "get -w", "wait a", "logs -f a", "describe a", "doctor"])
def test_a_cluster_that_is_away_or_refuses_is_one_line(xgbctl, plane, line):
    away = plane.write_kubeconfig("t", server=f"https://127.0.0.1:{free_ports(1)[0]}")
    assert "cannot reach the API server" in xgbctl.refuses(f"{line} --kubeconfig {away}")
    assert "log in again" in xgbctl.refuses(f"{line} --kubeconfig {plane.write_kubeconfig('t')}")


def test_a_watch_that_is_forbidden_is_not_retried(xgbctl, api):
    kubectl = api.plane.kubectl
    place = f"--namespace={api.namespace}"
    kubectl("create", "role", "r", "--verb=get,list", "--resource=xgboostjobs", place)
    kubectl("create", "rolebinding", "r", "--role=r", "--group=system:serviceaccounts", place)
    token = api.plane.service_account_token(api.namespace, "default")
    kubeconfig = api.plane.write_kubeconfig(token, namespace=api.namespace)
    assert "cannot watch resource" in xgbctl.refuses(f"get -w --kubeconfig {kubeconfig}")


def test_a_mistyped_command_gets_a_guess(xgbctl):
    assert "did you mean describe?" in xgbctl.refuses("descibe a", status=2)


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from xgbctl.cli import parsing\n"
        "for name in sys.argv[1:]: parsing.command_parser(name).format_help()\n"
        "print({'aiohttp', 'asyncio', 'msgspec', 'rich', 'yaml'} & set(sys.modules))"
    )
    on_cluster = list(COMMANDS)[: list(COMMANDS).index("train")]
    assert subprocess.check_output([sys.executable, "-c", program, *on_cluster]) == b"set()\n"


def test_get_imports_nothing_that_it_does_not_use(api):
    program = (
        "import sys; from xgbctl.cli.main import main; main(['get'])\n"
        "print({'numpy', 'prometheus_client', 'rich', 'structlog'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"set()\n"


def test_kubectl_finds_the_plugin(api, monkeypatch):
    api.submit()
    monkeypatch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
    kubectl = api.plane.kubectl
    assert rows(kubectl("xgb", "get", "-n", api.namespace).stdout)[0]["NAME"] == "train"
    assert kubectl("xgb", "get", "nope", check=False).stderr.startswith("kubectl xgb get: there is")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("xgbctl des", "describe"),
        ("xgbctl logs --ra", "--rank --raw"),
        ("xgbctl logs tr", "train"),
        ("xgbctl -n default des", "describe"),
        ("xgbctl -n default logs tr", ""),
    ],
)
def test_bash_completes_commands_flags_and_jobs(api, typed, offered):
    api.submit()
    script = f"""
        PATH={PROGRAMS}:$PATH
        eval "$(xgbctl completion bash)"
        COMP_LINE='{typed}' COMP_POINT={len(typed)}
        $(complete -p xgbctl | sed 's/.*-F //')
        echo ${{COMPREPLY[@]}}
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered
