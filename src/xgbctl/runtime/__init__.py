"""What runs in a pod to make the ranks of a job one group, and to keep them one.

`membership` meets the other ranks at rank 0's `hub`, and yields a `World` that carries messages and
the cause of any failure. `communicator` then starts XGBoost's own collective among the same ranks.
It alone imports XGBoost.

XGBoost cannot take a new rank into a running collective, and sometimes deadlocks when it loses one.
So in a job that recovers in place, the process that holds the data is a `supervisor`, and each
`attempt` at training is a child that it can kill. A replacement loads its data against the
survivors' `replay` of what they said the first time, and the `keeper` has the latest model.
"""
