"""What `xgbctl train` and `xgbctl predict` are asked to do. The fields are their flags."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TrainOptions:
    data: str
    label: str
    weight: str | None
    group: str | None
    drop: list[str]
    categorical: list[str]
    valid: str | None
    valid_fraction: float | None
    rounds: int
    early_stopping: int | None
    parameters: dict[str, Any]
    output: str | None
    overwrite: bool
    allow_ephemeral_output: bool

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are not features, by the flag that names each."""
        named = {"--label": self.label, "--weight": self.weight, "--group": self.group}
        return {flag: column for flag, column in named.items() if column is not None}

    @property
    def seed(self) -> int:
        return int(self.parameters.get("seed", self.parameters.get("random_state", 0)))


@dataclass(frozen=True)
class PredictOptions:
    model: str
    data: str
    ids: list[str]
    output: str
    overwrite: bool
    allow_ephemeral_output: bool
