"""The states of a group, and what the loss of a pod does to it.

                     all present              rank lost, or a stumble
        GATHERING ────────────────▶ WHOLE ─────────────────────────────▶ BROKEN
                                      ▲                                    │
                                      └─────────── all present ────────────┘

        From any of these: DONE when the work is done, and FAILED after an error.
        A group that does not recover goes to FAILED where this picture says BROKEN.

The hub and every rank each hold one of these states, and change it only through `after`. The hub
changes first and tells the ranks. If the lost pod is the master, the hub is gone with it, and each
worker draws the conclusion from its own closed connection.

What each part does on entering a state:

    State    `Hub`                    A rank's `Standing`             Its `Supervisor`
    WHOLE    Sends a Welcome to all   Repeats what it said while      Starts a training attempt
                                      loading, for a replacement      from the latest savepoint
    BROKEN   Sends a Break to all,    Keeps its data, and dials the   Kills the attempt, and waits
             and bars the lost one    master again if that was lost   without limit
    FAILED   Sends the first cause    Makes every exchange raise it   Kills the attempt, and raises
    DONE     Tells all to leave       Lets a late replacement exit    Exits with status 0
"""

from enum import Enum, auto


class GroupState(Enum):
    # Some rank has not joined yet. The others may come and go.
    GATHERING = auto()
    # Every rank is connected, and frames flow between them.
    WHOLE = auto()
    # The group was whole, and is waiting to be so again. Frames between ranks are dropped.
    BROKEN = auto()
    DONE = auto()
    FAILED = auto()

    @property
    def is_final(self) -> bool:
        return self in (GroupState.DONE, GroupState.FAILED)


class Happening(Enum):
    ALL_PRESENT = auto()
    # Its connection closed, or a later incarnation took its place.
    RANK_LOST = auto()
    # A training attempt died or stalled, although every rank is still there.
    STUMBLE = auto()
    # An error in code or data, or anything else that another training attempt cannot cure.
    ERROR = auto()
    WORK_DONE = auto()


def after(state: GroupState, happening: Happening, recovers: bool) -> GroupState:
    match state, happening:
        case GroupState.DONE | GroupState.FAILED, _:
            return state
        case _, Happening.ERROR:
            return GroupState.FAILED
        case _, Happening.WORK_DONE:
            return GroupState.DONE
        case _, Happening.ALL_PRESENT:
            return GroupState.WHOLE
        case GroupState.WHOLE, Happening.RANK_LOST | Happening.STUMBLE:
            return GroupState.BROKEN if recovers else GroupState.FAILED
    return state
