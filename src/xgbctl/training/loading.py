"""From the tables that `xgbctl train` is given to this rank's training and validation shards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.runtime.failure import say
from xgbctl.runtime.world import World
from xgbctl.training.arrangement import exchange, gather_groups, held_out
from xgbctl.training.columns import Array, Kind, first_true
from xgbctl.training.labels import Task, choose_task
from xgbctl.training.model import XGBOOST_VERSION
from xgbctl.training.options import TrainOptions
from xgbctl.training.parameters import QUANTILE_OBJECTIVES
from xgbctl.training.shard import Shard
from xgbctl.training.tables import text
from xgbctl.training.tables.batch import Batch, UnparsedError
from xgbctl.training.tables.listing import Listing
from xgbctl.training.tables.table import Table, open_table

_TEXT = pa.dictionary(pa.int32(), pa.string())
# Enough to tell a column of numbers by, from each rank.
_SAMPLE_OF_CATEGORIES = 1000
_BYTES_PER_RELEASE = 2**26
_FEWEST_ROWS_PER_BATCH = 2**12


@dataclass
class Loaded:
    task: Task
    features: dict[str, Kind]
    # "train", and "valid" if there is a validation set.
    shards: dict[str, Shard]


@dataclass
class _Rows:
    table: pa.Table
    groups: Array | None = None


def load_shards(world: World, options: TrainOptions, files: Listing) -> Loaded:
    data = open_table(world, options.data, files[options.data])
    kinds = _choose_columns(data, options)
    features = {name: kind for name, kind in kinds.items() if name not in options.roles.values()}
    sets = {"train": _read(data, kinds, options)}
    _notice_numbers(data, sets["train"].table, options)
    label = options.label
    ranking = options.group is not None
    task = choose_task(
        world, label, kinds[label], sets["train"].table[label], options.parameters, ranking
    )
    if task.objective.startswith("rank:") and not ranking:
        raise XgbctlError(f"{task.objective} needs --group, the column that names each row's query")

    if options.valid:
        valid = open_table(world, options.valid, files[options.valid])
        valid.require(kinds, "which the training data has")
        valid.require_kinds({name: kind for name, kind in kinds.items() if _typed(name, options)})
        sets["valid"] = _read(valid, kinds, options)
    elif options.valid_fraction:
        sets = _split(world, sets.pop("train"), options)
    if task.objective in QUANTILE_OBJECTIVES and XGBOOST_VERSION < (3, 4):
        # There, a leaf is the mean of each rank's quantile, so the ranks must see alike rows.
        mixed = sets.pop("train").table
        owners = np.random.default_rng(world.rank).integers(world.size, size=len(mixed))
        sets = {"train": _Rows(exchange(world, mixed, owners))} | sets

    shards = {
        name: Shard(
            rows.table.select(list(features)),
            task.encode(rows.table[label], options.valid or options.data),
            weight=rows.table[options.weight] if options.weight else None,
            qid=rows.groups if task.objective.startswith("rank:") else None,
        )
        for name, rows in sets.items()
    }
    return Loaded(task, features, shards)


def _choose_columns(data: Table, options: TrainOptions) -> dict[str, Kind]:
    roles = options.roles
    for flag, column in roles.items():
        data.require([column], flag)
        if column in options.drop or list(roles.values()).count(column) > 1:
            raise XgbctlError(f"column {column!r} is given to {flag} and to another flag")
    data.require(options.drop, "--drop", everywhere=False)
    data.require(options.categorical, "--categorical", everywhere=False)
    taken = {*options.drop, *roles.values()}
    features = [column for column in data.offered_columns() if column not in taken]
    if not features:
        raise XgbctlError(f"{options.data} has no columns left to learn from")
    data.require(features, "a feature")
    columns = [*features, *roles.values()]
    kinds = data.kinds([column for column in columns if _typed(column, options)])
    if options.weight and kinds.get(options.weight) not in ("number", "boolean", "empty"):
        raise XgbctlError(f"the weight {options.weight!r} must be a column of numbers")
    return {column: kinds.get(column, "category") for column in columns}


def _typed(column: str, options: TrainOptions) -> bool:
    """Whether the column's values decide its kind. The others are text, whatever they hold."""
    return column not in options.categorical and column != options.group


def _read(data: Table, kinds: dict[str, Kind], options: TrainOptions) -> _Rows:
    schema = pa.schema(
        (name, _TEXT if kind == "category" else pa.from_numpy_dtype(_precision(name, options)))
        for name, kind in kinds.items()
    )
    rows = pa.Table.from_batches(_joined(_batches(data, kinds, schema, options)), schema)
    if not sum(data.world.allgather(len(rows))):
        raise XgbctlError(f"{data.source} has no rows")
    if options.group is None:
        return _Rows(rows)
    grouped = _Rows(*gather_groups(data.world, rows, options.group))
    if options.weight and options.parameters.get("objective", "rank:").startswith("rank:"):
        changes = np.diff(grouped.table[options.weight]) != 0
        if (row := first_true(changes & (np.diff(np.asarray(grouped.groups)) == 0))) is not None:
            raise XgbctlError(
                f"{data.source}: column {options.weight!r} differs within group "
                f"{grouped.table[options.group][row].as_py()!r}, but a ranking weighs whole groups"
            )
    return grouped


def _batches(
    data: Table, kinds: dict[str, Kind], schema: pa.Schema, options: TrainOptions
) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in data.read(kinds, data.share()):
        try:
            columns = list(_convert(batch.without_empty_rows(), kinds, options))
        except UnparsedError as error:
            raise XgbctlError(f"{error}. {_remedies(error.column)}") from None
        yield pa.record_batch(columns, schema=schema)
        # What parsing frees lies between what is kept, and the allocator reuses little of it.
        if (size := size + batch.data.nbytes) > _BYTES_PER_RELEASE:
            pa.default_memory_pool().release_unused()
            size = 0


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Each column of each batch costs a call in every later step, however few its rows."""
    run: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        run.append(batch)
        if (rows := rows + len(batch)) >= _FEWEST_ROWS_PER_BATCH:
            yield pa.concat_batches(run) if len(run) > 1 else batch
            run, rows = [], 0
    if run:
        yield pa.concat_batches(run)


def _convert(batch: Batch, kinds: dict[str, Kind], options: TrainOptions) -> Iterator[pa.Array]:
    required = {column: flag.removeprefix("--") for flag, column in options.roles.items()}
    for column, kind in kinds.items():
        if kind == "category":
            values = batch.categories(column, verbatim=column == options.group)
        else:
            numbers = batch.numbers(column, kind, _precision(column, options))
            if (row := first_true(np.abs(numbers) > np.finfo(np.float32).max)) is not None:
                value = batch.stored(column)[row].as_py()
                raise batch.error(row, column, f"{value} is too large for XGBoost's 32-bit floats")
            if column == options.weight and (row := first_true(numbers < 0)) is not None:
                raise batch.error(row, column, "the weight is negative")
            values = pa.array(numbers, from_pandas=column in required)
        if column in required and values.null_count:
            row = int(np.argmax(values.is_null()))
            raise batch.error(row, column, f"the {required[column]} is missing")
        yield values


def _precision(column: str, options: TrainOptions) -> type:
    # A label may be a class with a number too long for 32 bits.
    return np.float64 if column == options.label else np.float32


def _notice_numbers(data: Table, rows: pa.Table, options: TrainOptions) -> None:
    """The top of a CSV may make a category of a column that is mostly numbers further down."""
    samples = {}
    for column, type in zip(rows.column_names, rows.schema.types, strict=True):
        if type == _TEXT and _typed(column, options):
            names = pa.chunked_array(
                [chunk.dictionary for chunk in rows[column].chunks], pa.string()
            )
            distinct = names.unique().to_pylist()
            samples[column] = distinct[:: 1 + len(distinct) // _SAMPLE_OF_CATEGORIES]
    gathered = data.world.gather(samples)
    for column in samples if gathered else []:
        values = pa.array({value for sample in gathered for value in sample[column]}, pa.string())
        if text.mostly_numbers(values):
            if not data.declared_kind(column):
                raise XgbctlError(
                    f"{data.source}: column {column!r} starts with text, but most of its values "
                    f"are numbers. {_remedies(column)}"
                )
            say(f"column {column!r} looks like numbers, but is stored as text and so is a category")


def _remedies(column: str) -> str:
    return f"Correct the file, or give --categorical {column!r} or --drop {column!r}"


def _split(world: World, rows: _Rows, options: TrainOptions) -> dict[str, _Rows]:
    assert options.valid_fraction
    ordinals = rows.groups
    if ordinals is None:
        ordinals = sum(world.allgather(len(rows.table))[: world.rank]) + np.arange(len(rows.table))
    is_valid = held_out(ordinals, options.valid_fraction, options.seed)
    masks = {"train": ~is_valid, "valid": is_valid}
    for name, mask in masks.items():
        if not any(world.allgather(bool(mask.any()))):
            raise XgbctlError(
                f"--valid-fraction {options.valid_fraction} leaves no rows of {options.data} "
                f"in the {name} set"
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
    return {
        name: _Rows(
            pa.Table.from_batches(parts[name], schema),
            None if rows.groups is None else rows.groups[mask],
        )
        for name, mask in masks.items()
    }
