"""From the files that `xgbctl train` is given to this rank's training and validation shards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.log import say
from xgbctl.model.versions import XGBOOST_VERSION
from xgbctl.runtime.group.world import World
from xgbctl.tables import text
from xgbctl.tables.batch import Batch, UnparsedError
from xgbctl.tables.columns import ColumnKind, first_true
from xgbctl.tables.listing import Listing
from xgbctl.tables.table import Table, open_table
from xgbctl.training.dataset.dataset import Loaded
from xgbctl.training.dataset.groups import exchange, gather_groups
from xgbctl.training.dataset.labels import choose_task
from xgbctl.training.dataset.shard import TRAINING, VALIDATION, Shard
from xgbctl.training.dataset.splits import Rows, split
from xgbctl.training.objectives import QUANTILE_OBJECTIVES, Parameters

_TEXT = pa.dictionary(pa.int32(), pa.string())
# How many of a text column's values each rank looks at, to see whether they are numbers.
_SAMPLE_OF_CATEGORIES = 1000
_BYTES_PER_RELEASE = 2**26
_FEWEST_ROWS_PER_BATCH = 2**12


@dataclass(frozen=True)
class TableSource:
    """The flags that say which rows and columns to read. Checkpoints record them by these names."""

    data: str
    label: str
    weight: str | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    valid: str | None = None
    valid_fraction: float | None = None

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.data, self.valid) if path]

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are not features, by the flag that names each."""
        named = {"--label": self.label, "--weight": self.weight, "--group": self.group}
        return {flag: column for flag, column in named.items() if column is not None}


def read_files(source: TableSource, given: Parameters, files: Listing, world: World) -> Loaded:
    """`given` are XGBoost's parameters, of which the objective and the seed matter here."""
    data = open_table(world, source.data, files.get(source.data))
    kinds = _choose_columns(data, source)
    features = {name: kind for name, kind in kinds.items() if name not in source.roles.values()}
    sets = {TRAINING: _read(world, data, kinds, source, given)}
    _notice_numbers(data, sets[TRAINING].table, source)
    label = source.label
    ranking = source.group is not None
    task = choose_task(world, label, kinds[label], sets[TRAINING].table[label], given, ranking)
    if task.objective.startswith("rank:") and not ranking:
        raise XgbctlError(f"{task.objective} needs --group, the column that names each row's query")

    if source.valid:
        valid = open_table(world, source.valid, files.get(source.valid))
        valid.require(kinds, "which the training data has")
        valid.require_kinds({name: kind for name, kind in kinds.items() if _typed(name, source)})
        sets[VALIDATION] = _read(world, valid, kinds, source, given)
    elif source.valid_fraction:
        seed = int(given.get("seed") or given.get("random_state") or 0)
        sets[TRAINING], sets[VALIDATION] = split(
            world, sets.pop(TRAINING), source.valid_fraction, seed, source.data
        )
    if task.objective in QUANTILE_OBJECTIVES and XGBOOST_VERSION < (3, 4):
        # XGBoost 3.2 averages the ranks' quantiles for a leaf, so each needs a like mix of rows.
        mixed = sets.pop(TRAINING).table
        owners = np.random.default_rng(world.rank).integers(world.size, size=len(mixed))
        sets = {TRAINING: Rows(exchange(world, mixed, owners))} | sets

    shards = {
        name: Shard(
            rows.table.select(list(features)),
            task.encode(rows.table[label], source.valid or source.data),
            weight=rows.table[source.weight] if source.weight else None,
            qid=rows.groups if task.objective.startswith("rank:") else None,
        )
        for name, rows in sets.items()
    }
    return Loaded(shards, features, task)


def _choose_columns(data: Table, source: TableSource) -> dict[str, ColumnKind]:
    roles = source.roles
    for flag, column in roles.items():
        data.require([column], flag)
        if column in source.drop or list(roles.values()).count(column) > 1:
            raise XgbctlError(f"column {column!r} is given to {flag} and to another flag")
    data.require(source.drop, "--drop", everywhere=False)
    data.require(source.categorical, "--categorical", everywhere=False)
    taken = {*source.drop, *roles.values()}
    features = [column for column in data.offered_columns() if column not in taken]
    if not features:
        raise XgbctlError(f"{source.data} has no columns left to learn from")
    data.require(features, "a feature")
    columns = [*features, *roles.values()]
    kinds = data.kinds([column for column in columns if _typed(column, source)])
    if source.weight and kinds.get(source.weight) not in ("number", "boolean", "empty"):
        raise XgbctlError(f"the weight {source.weight!r} must be a column of numbers")
    return {column: kinds.get(column, "category") for column in columns}


def _typed(column: str, source: TableSource) -> bool:
    """Whether the column's values decide its kind. The others are text, whatever they hold."""
    return column not in source.categorical and column != source.group


def _read(
    world: World, data: Table, kinds: dict[str, ColumnKind], source: TableSource, given: Parameters
) -> Rows:
    schema = pa.schema(
        (name, _TEXT if kind == "category" else pa.from_numpy_dtype(_precision(name, source)))
        for name, kind in kinds.items()
    )
    rows = pa.Table.from_batches(_joined(_batches(data, kinds, schema, source)), schema)
    if not sum(world.allgather(len(rows))):
        raise XgbctlError(f"{data.source} has no rows")
    if source.group is None:
        return Rows(rows)
    grouped = Rows(*gather_groups(world, rows, source.group))
    if source.weight and given.get("objective", "rank:").startswith("rank:"):
        changes = np.diff(grouped.table[source.weight]) != 0
        if (row := first_true(changes & (np.diff(np.asarray(grouped.groups)) == 0))) is not None:
            raise XgbctlError(
                f"{data.source}: column {source.weight!r} differs within group "
                f"{grouped.table[source.group][row].as_py()!r}, but a ranking weighs whole groups"
            )
    return grouped


def _batches(
    data: Table, kinds: dict[str, ColumnKind], schema: pa.Schema, source: TableSource
) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in data.read(kinds, data.share()):
        try:
            columns = list(_convert(batch.without_empty_rows(), kinds, source))
        except UnparsedError as error:
            raise XgbctlError(f"{error}. {_remedies(error.column)}") from None
        yield pa.record_batch(columns, schema=schema)
        # Parsing leaves holes between the batches that we keep, and the allocator reuses few.
        if (size := size + batch.data.nbytes) > _BYTES_PER_RELEASE:
            pa.default_memory_pool().release_unused()
            size = 0


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches: in every later step, each column of each batch costs a call."""
    run: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        run.append(batch)
        if (rows := rows + len(batch)) >= _FEWEST_ROWS_PER_BATCH:
            yield pa.concat_batches(run) if len(run) > 1 else batch
            run, rows = [], 0
    if run:
        yield pa.concat_batches(run)


def _convert(batch: Batch, kinds: dict[str, ColumnKind], source: TableSource) -> Iterator[pa.Array]:
    required = {column: flag.removeprefix("--") for flag, column in source.roles.items()}
    for column, kind in kinds.items():
        if kind == "category":
            values = batch.categories(column, verbatim=column == source.group)
        else:
            numbers = batch.numbers(column, kind, _precision(column, source))
            if (row := first_true(np.abs(numbers) > np.finfo(np.float32).max)) is not None:
                value = batch.stored(column)[row].as_py()
                raise batch.error(row, column, f"{value} is too large for XGBoost's 32-bit floats")
            if column == source.weight and (row := first_true(numbers < 0)) is not None:
                raise batch.error(row, column, "the weight is negative")
            values = pa.array(numbers, from_pandas=column in required)
        if column in required and values.null_count:
            row = int(np.argmax(values.is_null()))
            raise batch.error(row, column, f"the {required[column]} is missing")
        yield values


def _precision(column: str, source: TableSource) -> type:
    # A label may be a class with a number too long for 32 bits.
    return np.float64 if column == source.label else np.float32


def _notice_numbers(data: Table, rows: pa.Table, source: TableSource) -> None:
    """A CSV column that starts with text is read as a category, yet may be mostly numbers."""
    samples = {}
    for column, type in zip(rows.column_names, rows.schema.types, strict=True):
        if type == _TEXT and _typed(column, source):
            names = pa.chunked_array(
                [chunk.dictionary for chunk in rows[column].chunks], pa.string()
            )
            distinct = names.unique().to_pylist()
            samples[column] = distinct[:: 1 + len(distinct) // _SAMPLE_OF_CATEGORIES]
    gathered = data.peers.gather(samples)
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
