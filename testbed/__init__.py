"""Real Kubernetes for tests, benchmarks and the demo. Not part of the wheel.

`control_plane` is an API server alone and needs no root. `cluster` adds nodes that run pods.
"""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
