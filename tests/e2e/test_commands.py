"""The commands and the Python client, on real pods."""

import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml

from testbed.images import TRAINER
from testbed.kubectl import Kubectl
from testbed.processes import wait_until
from tests.client import conftest, manual
from tests.client.shell import rows
from tests.e2e.pods import run_pod
from tests.support.proxy import Proxy

xgbctl = conftest.xgbctl

# Counts until the test gives the master the file `finish`.
COUNT = """
import itertools, os, signal, sys, time, uuid

signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
run = uuid.uuid4().hex
for number in itertools.count():
    print(run, number)
    if os.path.exists("/tmp/finish"):
        break
    time.sleep(0.05)
print("the end, with no newline", end="")
"""


@pytest.fixture(autouse=True)
def kubeconfig(kubectl, xgbctl, monkeypatch, tmp_path):
    """Its context is in the test's namespace."""
    config = yaml.safe_load(kubectl.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = kubectl.namespace
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(path))
    return path


@pytest.fixture
def models_claim(cluster, kubectl):
    """A folder of one node that, like a new disk, only root may write to."""
    name, node = kubectl.namespace, cluster.nodes[0]
    folder = {"path": f"/var/lib/{name}"}
    mount = {"name": "new", "mountPath": "/new"}
    maker = {"name": "make", "image": TRAINER.name, "command": ["true"], "volumeMounts": [mount]}
    volumes = [{"name": "new", "hostPath": folder | {"type": "DirectoryOrCreate"}}]
    run_pod(kubectl, "make", "", nodeName=node, volumes=volumes, containers=[maker])

    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    both = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = both | {
        "capacity": {"storage": "1Gi"},
        "local": folder,
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }
    claim = both | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    for kind, title, spec in (
        ("PersistentVolume", name, volume),
        ("PersistentVolumeClaim", "models", claim),
    ):
        document = {"apiVersion": "v1", "kind": kind, "metadata": {"name": title}, "spec": spec}
        kubectl("create", "--filename=-", stdin=json.dumps(document))
    yield
    kubectl("delete", "persistentvolume", name, "--wait=false")


@pytest.mark.usefixtures("models_claim")
def test_the_manuals_examples(xgbctl, kubectl, capsys):
    submit, get, logs, fetch, rerun, _ = map(xgbctl, manual.commands(manual.blocks("sh")[0]))
    assert "penguins: Succeeded after" in submit
    assert rows(get)[0]["STATE"] == "Succeeded"
    assert len(logs.splitlines()) == 3
    assert logs.endswith("model in /models/penguins\n")
    assert "in /penguins on PersistentVolumeClaim models" in fetch
    assert "Its model is in /models/again" in rerun
    wait_until(lambda: len(kubectl.get("pods")["items"]) == 1, "the job's pods to go")

    exec(manual.blocks("python")[0], {})
    printed = capsys.readouterr().out
    assert "344 train rows on 2 ranks" in printed
    assert printed.endswith("model in /models/from-python\n/models/from-python\n")


def test_a_script_gets_its_text_unchanged_and_again_on_a_rerun(xgbctl):
    source = (
        'import json, os, sys  # é $(RANK) $$ \\ "\r\n'
        "print(json.dumps([open(__file__, newline='').read(), sys.argv[1:], os.environ['A']]))\n"
        "raise ValueError('bad \\x1b[2J label')"
    )
    Path("my script.py").write_bytes(source.encode())
    words = ["$(RANK)", "$$(RANK)", "$", 'it\'s "so"', "two\nlines", "--", ""]
    submitted = xgbctl.run("submit a --script 'my script.py' -e 'A=$(HOME) $$' --wait --", *words)
    Path("my script.py").unlink()
    for result in (lambda: submitted, lambda: xgbctl.run("rerun a --wait")):
        status, out, _ = result()
        assert status == 3
        assert "ValueError: bad \\x1b[2J label" in out
        lines = xgbctl("logs a --rank 0").splitlines()
        [printed] = (json.loads(line) for line in lines if line.startswith("["))
        assert printed == [source, words, "$(HOME) $$"]
    assert "bad \x1b[2J label" in xgbctl("logs a --raw")


def test_logs_are_followed_across_a_broken_connection_and_replaced_pods(
    xgbctl, kubectl, kubeconfig
):
    Path("count.py").write_text(COUNT)
    xgbctl("submit a --workers 2 --script count.py")
    config = json.loads(kubeconfig.read_text())
    server = urlsplit(config["clusters"][0]["cluster"]["server"])
    with Proxy(SimpleNamespace(address=server.hostname, port=server.port)) as proxy:
        config["clusters"][0]["cluster"]["server"] = proxy.url
        Path("proxied").write_text(json.dumps(config))
        logs = xgbctl.start("logs a -f --kubeconfig proxied").until(" 20\n", 2)
        proxy.cut()
        reached = int(re.findall(r" (\d+)\n", logs.output)[-1])
        logs.until(f" {reached + 60}\n", 2)
        kubectl("delete", "pod", "a-worker-0", "--wait=false")
        logs.until(" 20\n", 4)
        kubectl("exec", "a-master-0", "--", "touch", "/tmp/finish")
        assert logs.finish() == 0

    counts = {}
    for rank, run, number in re.findall(r"^\[(\d)\] (\w{32}) (\d+)$", logs.output, re.MULTILINE):
        counts.setdefault((rank, run), []).append(int(number))
    assert sorted(rank for rank, _ in counts) == ["0", "0", "1", "1"]
    for numbers in counts.values():
        assert numbers == list(range(len(numbers))), "a line is missing, or is given twice"
    assert "[0] the end, with no newline\n" in logs.output

    merged = xgbctl("logs a --timestamps").splitlines()
    times = [line.split()[1] for line in merged]
    assert times == sorted(times)
    assert {line.split()[0] for line in merged} == {"[0]", "[1]"}


@pytest.mark.parametrize(
    ("option", "why", "advice"),
    [
        ("--cpu 1000", "Insufficient cpu", "Ask for less"),
        ("-v secret/keys:/keys", 'secret "keys" not found', "Create what is missing"),
        ("--secret keys", 'secret "keys" not found', "Create what is missing"),
    ],
)
def test_a_stuck_job_is_explained_first(xgbctl, option, why, advice):
    xgbctl(f"submit a {option} -- smoke")

    def explained():
        lines = xgbctl("describe a").splitlines()
        return why in lines[1] and lines

    assert advice in wait_until(explained, "the cause", 45)[2]


def test_doctor_passes_as_a_plugin_of_kubectl(kubectl, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # kubectl allows no flag before a plugin's name.
    plain = Kubectl(kubectl.kubeconfig)
    lines = plain("xgb", "doctor", "-n", kubectl.namespace).stdout.splitlines()
    assert [line.split()[0] for line in lines] == [*["ok"] * 5, "running", "ok"]
    assert not kubectl.get("xgboostjobs")["items"]
