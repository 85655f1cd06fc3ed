"""The real informers, queue, expectations and reconciler under faults, on virtual time.

`python -m tests.simulation` runs 10,000 seeds; `--replay SEED` shows one run's every write.
"""
