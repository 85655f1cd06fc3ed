"""What runs in a pod to make the ranks of a job one group, and to keep them one.

    script.py      `xgbctl.collective()`, and the one membership that a user's script has
    membership.py  Joining the group, and leaving it with the right message and exit status
    recovery/      Running a training again after a rank was lost, from the latest savepoint
    collective/    XGBoost's own collective among the same ranks. Only this imports XGBoost
    member.py      The parts that one rank is made of, put together
    group/         The hub on rank 0, each rank's connection to it, and messages between ranks
    process/       This process alone: its place, its CPUs, signals, and the progress it serves

To follow the loss of a pod, read `group/states.py`.
"""
