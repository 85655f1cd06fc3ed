"""Training that goes on after a rank was lost.

XGBoost cannot take a new rank into a running collective, and sometimes deadlocks when it loses one.
So the process that holds the data is a `supervisor`, and each training `attempt` runs in a `child`
that it can kill. Attempts hand their progress to the `keeper`, and the next one starts from there.
"""
