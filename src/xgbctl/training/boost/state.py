"""All that a fit needs in order to go on as if it had never stopped.

This is the `state` of a checkpoint, so its fields are part of that format.
"""

from typing import Any, Self

import msgspec
import xgboost

from xgbctl.model.metrics import History
from xgbctl.training.boost.callbacks import Attributes
from xgbctl.training.boost.display import scores_at, summary


class FitState(msgspec.Struct):
    # The number of ranks that agreed on the bins of every split so far. Another number of ranks has
    # other bins, and must go on with exact values. None once exact values have been used.
    binned_on: int | None
    # The rounds of this fit, and the rounds of the earlier model that it began with.
    done: int = 0
    first: int = 0
    # How many of `done` the final model has. None until the fit has finished.
    kept: int | None = None
    base_score: str = ""
    model: bytes = b""
    config: str = ""
    # Only for a booster whose later rounds change the earlier ones.
    best_model: bytes = b""
    history: History = msgspec.field(default_factory=dict)
    callbacks: Attributes = msgspec.field(default_factory=dict)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def booster(self) -> xgboost.Booster:
        booster = xgboost.Booster(model_file=bytearray(self.model))
        booster.load_config(self.config)
        return booster

    def progress(self) -> dict[str, Any]:
        return summary(self.done, scores_at(self.history, (self.kept or self.done) - 1))
