"""Runs an XGBoostJob on this machine, with processes for pods.

The decisions are `job.plan`'s, as in the operator. This package plays the API server and the
kubelet: it starts what a plan creates, stops what it deletes, and reports how each process ended.
"""
