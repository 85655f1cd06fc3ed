"""Applying an XGBoostJob and following it, through kubectl as a user would."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from testbed.errors import SetupError
from testbed.kubectl import Kubectl
from testbed.processes import wait_until

Manifest = dict[str, Any]

TIMEOUT = 180


def read_manifest(path: Path) -> Manifest:
    # Through JSON, so that templates that share a YAML anchor can be edited apart.
    manifest: Manifest = json.loads(json.dumps(yaml.safe_load(path.read_text())))
    return manifest


@dataclass(frozen=True)
class Job:
    kubectl: Kubectl
    name: str

    @classmethod
    def apply(cls, kubectl: Kubectl, manifest: Manifest) -> Self:
        kubectl("apply", "--filename=-", stdin=json.dumps(manifest))
        return cls(kubectl, manifest["metadata"]["name"])

    def status(self) -> Manifest:
        status: Manifest = self.kubectl.get("xgboostjob", self.name).get("status", {})
        return status

    def conditions(self) -> dict[str, Manifest]:
        """The conditions that are true, by type."""
        conditions = self.status().get("conditions", [])
        return {each["type"]: each for each in conditions if each["status"] == "True"}

    def wait_for(self, condition: str, timeout: float = TIMEOUT) -> Manifest:
        """Return the condition once it is true. Fail at once if the job ends without it."""

        def probe() -> Manifest | None:
            true = self.conditions()
            if condition not in true and (ends := true.keys() & {"Succeeded", "Failed"}):
                end = true[ends.pop()]
                raise SetupError(f"job {self.name} is {end['type']}: {end.get('message')}")
            return true.get(condition)

        return wait_until(probe, f"job {self.name} to be {condition}", timeout)

    def children(self, kinds: str = "pods") -> list[Manifest]:
        selector = f"--selector=training.kubeflow.org/job-name={self.name}"
        items: list[Manifest] = self.kubectl.get(kinds, selector)["items"]
        return items

    def logs(self, replica: str) -> str:
        """What a replica such as "worker-1" has printed; nothing if it has not started."""
        return self.kubectl("logs", f"{self.name}-{replica}", check=False).stdout

    def wait_for_log(self, replica: str, text: str, timeout: float = TIMEOUT) -> None:
        what = f"{self.name}-{replica} to print {text!r}"
        wait_until(lambda: text in self.logs(replica), what, timeout)
