"""kubectl, bound to one kubeconfig so that it never reads or writes the user's own files."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed import programs
from testbed.processes import Argument, run


@dataclass(frozen=True)
class Kubectl:
    kubeconfig: Path
    namespace: str | None = None

    def __call__(
        self, *args: Argument, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        scope = ["--namespace", self.namespace] if self.namespace else []
        command: list[Argument] = [programs.path("kubectl"), *scope, *args]
        return run(*command, stdin=stdin, check=check, env=self.environment)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point kubectl, or any other client, at this cluster."""
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.kubeconfig.parent / "kubectl-cache"),
            "KUBERC": "off",
        }

    def get(self, *args: str) -> Any:
        """Return the decoded object or list."""
        return json.loads(self("get", *args, "--output=json").stdout)

    def report(self) -> str:
        """Describe the namespace for someone who has to find out what went wrong in it."""
        pods = self("get", "pods", "--output=name", check=False).stdout.split()
        commands = [
            ["get", "xgboostjobs", "--output=yaml"],
            ["get", "pods,services", "--output=wide"],
            ["events"],
            *(["logs", pod, "--all-containers", "--tail=100"] for pod in pods),
        ]
        results = {" ".join(command): self(*command, check=False) for command in commands}
        return "\n".join(
            f"$ kubectl {line}\n{result.stdout}{result.stderr}" for line, result in results.items()
        )
