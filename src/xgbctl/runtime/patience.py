"""How long a group that recovers waits for what.

Limits are counted in ticks of a rank's own thread, not read from a clock. A rank that was itself
stopped or starved for a while then blames nobody for the silence.
"""

from xgbctl.runtime.wire import Beat

TICK_SECONDS = 1.0
# Until a silent rank is reported as frozen.
FROZEN_TICKS = 30
FROZEN_IN_USER_CODE_TICKS = 600
# From then until the others give up on it. The operator asks every 5 s.
UNHEEDED_TICKS = 90
# Until an attempt in which no rank does anything is given up.
STALLED_TICKS = 30
# Attempts in a row that fail, with no rank lost and no round gained.
MOST_STUMBLES = 3


def ticks_frozen(silent_ticks: int, last: Beat) -> int:
    """Negative for a rank that is not frozen."""
    return silent_ticks - (FROZEN_IN_USER_CODE_TICKS if last.in_user_code else FROZEN_TICKS)
