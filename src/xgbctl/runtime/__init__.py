"""What runs in a pod to make the ranks of a job one group.

There are two layers. `membership.join` meets the other ranks at rank 0's hub, and yields a `World`
whose links carry messages and the cause of any failure. `communicator` then starts XGBoost's own
collective among the same ranks. Only the second imports XGBoost.
"""
