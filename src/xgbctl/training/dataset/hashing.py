"""Numbers that look random, but depend only on their input."""

import numpy as np

from xgbctl.tables.columns import Array


def scramble(bits: Array) -> Array:
    """SplitMix64's mixing: each bit of the result depends on all 64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    mixed: Array = bits ^ (bits >> np.uint64(31))
    return mixed
