"""Measurements. Each is a command, `python -m bench.NAME`, that starts what it needs."""
