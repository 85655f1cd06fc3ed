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
        env = {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.kubeconfig.parent / "kubectl-cache"),
            "KUBERC": "off",
        }
        return run(programs.path("kubectl"), *scope, *args, stdin=stdin, check=check, env=env)

    def get(self, *args: str) -> Any:
        """Return the decoded object or list."""
        return json.loads(self("get", *args, "--output=json").stdout)
