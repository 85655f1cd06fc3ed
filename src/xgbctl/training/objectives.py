"""What the dataset and the fit both need to know about XGBoost's objectives."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Parameters: TypeAlias = dict[str, Any]

# These start from a quantile of the labels, which XGBoost averages over the ranks.
QUANTILE_OBJECTIVES = ("reg:quantileerror", "reg:absoluteerror")


def objective_of(parameters: Mapping[str, Any]) -> str:
    return str(parameters.get("objective") or "reg:squarederror")
