"""A real Prometheus finds the operator's pods as the PodMonitor describes them, and scrapes them.

It runs beside the tests, and reaches the pods through the API server's proxy.
"""

import re

import pytest
import requests
import yaml

from testbed import programs
from testbed.install import NAMESPACE
from testbed.jobs import Job
from testbed.processes import Server, free_ports, wait_until
from tests.e2e.pods import script_job
from tests.support import monitoring

POD = "__meta_kubernetes_pod_"


def scrape_config(api_address):
    monitor = monitoring.spec("pod-monitor.yaml")
    [endpoint] = monitor["podMetricsEndpoints"]

    def label(name):
        return f"{POD}label_{re.sub('[./-]', '_', name)}"

    kept = {label(name): value for name, value in monitor["selector"]["matchLabels"].items()}
    kept |= {f"{POD}container_port_name": endpoint["port"], f"{POD}ready": "true"}
    discovery = {"role": "pod", "api_server": f"http://{api_address}"}
    return {
        "job_name": "pods",
        "kubernetes_sd_configs": [discovery | {"namespaces": {"names": [NAMESPACE]}}],
        "relabel_configs": [
            *(
                {"source_labels": [name], "regex": value, "action": "keep"}
                for name, value in kept.items()
            ),
            {"source_labels": [label(monitor["jobLabel"])], "target_label": "job"},
            {"source_labels": [f"{POD}name"], "target_label": "pod"},
            {
                "source_labels": [f"{POD}name", f"{POD}container_port_number"],
                "separator": ":",
                "target_label": "__metrics_path__",
                "replacement": f"/api/v1/namespaces/{NAMESPACE}/pods/$1/proxy/metrics",
            },
            {"target_label": "__address__", "replacement": api_address},
        ],
    }


@pytest.fixture
def query(cluster, tmp_path):
    proxy_port, port = free_ports(2)
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(monitoring.write_rules(tmp_path))],
        "scrape_configs": [scrape_config(f"127.0.0.1:{proxy_port}")],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    commands = {
        "kubectl": ["proxy", f"--kubeconfig={cluster.kubeconfig}", f"--port={proxy_port}"],
        "prometheus": [
            f"--config.file={tmp_path / 'prometheus.yaml'}",
            f"--storage.tsdb.path={tmp_path / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ],
    }
    servers = [
        Server([programs.path(name), *flags], tmp_path / f"{name}.log")
        for name, flags in commands.items()
    ]
    servers[-1].wait_until(lambda: "Server is ready" in servers[-1].log.read_text())

    def query(expression):
        reply = requests.get(f"http://127.0.0.1:{port}/api/v1/query", {"query": expression})
        reply.raise_for_status()
        return reply.json()["data"]["result"]

    yield query
    for server in servers:
        server.stop()


def test_both_replicas_are_scraped_and_every_query_has_its_series(query, kubectl):
    wait_until(lambda: len(query('up{job="xgbctl-operator"} == 1')) == 2, "both replicas to be up")
    Job.apply(kubectl, script_job("watched", "pass")).wait_for("Succeeded")
    wait_until(lambda: query('xgbctl_jobs{state="Succeeded"} > 0'), "the job to be counted")

    for expression in monitoring.panel_queries():
        wait_until(lambda expression=expression: query(expression), f"data from {expression}", 20)
    for rule in monitoring.alerts():
        selectors = re.findall(r"\w+\{[^}]*\}", rule["expr"])
        assert selectors
        # A status code has a series only once the API server has answered with it.
        for selector in (re.sub(r', code=~"[^"]*"', "", each) for each in selectors):
            assert query(selector), selector
    assert query("ALERTS{alertname!='XgbctlNoLeader', alertstate='firing'}") == []
    assert query(monitoring.alerts()[0]["expr"]) == []
