"""Holding rows out for validation. The choice does not depend on the number of ranks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.runtime.group.world import World
from xgbctl.tables.columns import Array
from xgbctl.training.dataset.hashing import scramble


@dataclass
class Rows:
    table: pa.Table
    # Each row's group, numbered as the groups first appear in the whole table.
    groups: Array | None = None


def held_out(ordinals: Array, fraction: float, seed: int) -> Array:
    """Whether each row or group is for validation, going by its place in the table alone."""
    # SplitMix64 gives the n-th number of a random sequence without the ones before it.
    origin = np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64)
    bits = scramble(origin + ordinals.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    chosen: Array = bits / 2**64 < fraction
    return chosen


def split(world: World, rows: Rows, fraction: float, seed: int, source: str) -> list[Rows]:
    """The rows to train on, and those to validate on. `rows` is used up."""
    ordinals = rows.groups
    if ordinals is None:
        ordinals = sum(world.allgather(len(rows.table))[: world.rank]) + np.arange(len(rows.table))
    is_valid = held_out(ordinals, fraction, seed)
    masks = {"train": ~is_valid, "valid": is_valid}
    for name, mask in masks.items():
        if not any(world.allgather(bool(mask.any()))):
            raise XgbctlError(
                f"--valid-fraction {fraction} leaves no rows of {source} in the {name} set"
            )
    # A batch at a time, each freed as it goes, so that the rows are never held twice.
    schema, batches = rows.table.schema, rows.table.to_batches()[::-1]
    del rows.table
    parts: dict[str, list[pa.RecordBatch]] = {name: [] for name in masks}
    start = 0
    while batches:
        batch = batches.pop()
        for name, mask in masks.items():
            parts[name].append(batch.filter(mask[start : start + len(batch)]))
        start += len(batch)
    return [
        Rows(
            pa.Table.from_batches(parts[name], schema),
            None if rows.groups is None else rows.groups[mask],
        )
        for name, mask in masks.items()
    ]
