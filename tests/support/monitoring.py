"""The shipped alerts and dashboard, as a plain Prometheus takes them."""

import json

import yaml

from tests.support.operator import MANIFESTS

OVERLAY = MANIFESTS / "overlays/prometheus"


def spec(file):
    return yaml.safe_load((OVERLAY / file).read_text())["spec"]


def write_rules(folder):
    (folder / "rules.yaml").write_text(yaml.safe_dump(spec("alerts.yaml")))
    return folder / "rules.yaml"


def alerts():
    return [rule for group in spec("alerts.yaml")["groups"] for rule in group["rules"]]


def panel_queries():
    panels = json.loads((OVERLAY / "dashboard.json").read_text())["panels"]
    return [
        t["expr"].replace("$__rate_interval", "1m") for panel in panels for t in panel["targets"]
    ]
