"""`xgbctl predict`: every rank scores its share of the rows, and rank 0 writes them in order."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import xgboost
from xgboost.core import XGBoostError

from xgbctl.errors import XgbctlError
from xgbctl.runtime.failure import describe, say
from xgbctl.runtime.world import World
from xgbctl.training import output
from xgbctl.training.arrangement import pack, unpack
from xgbctl.training.columns import Array, Kind
from xgbctl.training.features import codes, dense
from xgbctl.training.model import features_of
from xgbctl.training.model_folder import Metrics, read_model
from xgbctl.training.options import PredictOptions
from xgbctl.training.storage import Location, locate
from xgbctl.training.tables.batch import Batch
from xgbctl.training.tables.table import Table, open_table

_FORMATS = {".parquet": None, ".csv": None, ".csv.gz": "gzip", ".csv.zst": "zstd"}
_ROWS_PER_PART = 2**18
# Such a number reads back as the same text. "007" would not.
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,17})$"


class _Predictor:
    def __init__(self, model: bytes, metrics: Metrics, threads: int) -> None:
        self._booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(model))
        self._metrics = metrics
        learner = json.loads(self._booster.save_config())["learner"]
        self._linear = learner["gradient_booster"]["name"] == "gblinear"
        self._categories = {
            feature.name: pa.array(feature.categories, pa.string())
            for feature in features_of(self._booster)
            if feature.categories
        }
        # A category that had no values in training is of no more use than any empty column.
        self.kinds: dict[str, Kind] = {
            name: "empty" if kind == "category" and name not in self._categories else kind
            for name, kind in metrics.features.items()
        }
        self.unseen: Counter[str] = Counter()

    def __call__(self, batch: Batch) -> dict[str, pa.Array]:
        columns = [self._feature(batch, name, kind) for name, kind in self.kinds.items()]
        return self._describe(self._predict(dense(pa.table(columns, names=list(self.kinds)))))

    def fields(self) -> list[pa.Field]:
        blank = np.full((1, len(self.kinds)), np.nan, np.float32)
        return list(pa.table(self._describe(self._predict(blank))).schema)

    def _feature(self, batch: Batch, name: str, kind: Kind) -> pa.Array:
        if kind != "category":
            return pa.array(batch.numbers(name, kind))
        values = batch.categories(name)
        (coded,) = codes([values], self._categories[name])
        self.unseen[name] += coded.null_count - values.null_count
        return coded

    def _predict(self, values: Array) -> Array:
        if self._linear:
            return self._booster.predict(xgboost.DMatrix(values), validate_features=False)
        return np.asarray(self._booster.inplace_predict(values, validate_features=False))

    def _describe(self, scores: Array) -> dict[str, pa.Array]:
        classes, objective = self._metrics.classes, self._metrics.objective
        if classes is None:
            if scores.ndim == 1:
                return {"prediction": pa.array(scores)}
            return {f"prediction_{place}": pa.array(one) for place, one in enumerate(scores.T)}
        if objective in ("multi:softmax", "binary:hinge"):
            return {"prediction": pa.array(classes).take(scores.astype(np.int32))}
        if objective == "binary:logitraw":
            scores = np.exp(-np.logaddexp(0, -scores))
        if scores.ndim == 1:
            scores = np.column_stack([1 - scores, scores])
        return {"prediction": pa.array(classes).take(scores.argmax(axis=1))} | {
            f"probability_{str(name).lower() if isinstance(name, bool) else name}": pa.array(one)
            for name, one in zip(classes, scores.T, strict=True)
        }


def predict_on_table(world: World, options: PredictOptions) -> None:
    target = _checked_output(options) if world.rank == 0 else None
    model, metrics = world.decide(lambda: read_model(options.model), tuple[bytes, Metrics])
    try:
        predictor = _Predictor(model, metrics, world.threads)
    except XGBoostError as error:
        raise XgbctlError(
            f"XGBoost {xgboost.__version__} cannot read the model in {options.model} "
            f"({describe(error)}): it needs {metrics.xgboost_version}, which trained it, or later"
        ) from error
    data = open_table(world, options.data)
    data.require(predictor.kinds, "a feature of the model")
    # Whole numbers may well be a category's names, in a file that does not say so.
    data.require_kinds({name: kind for name, kind in predictor.kinds.items() if kind != "category"})
    ids = list(dict.fromkeys(options.ids))
    data.require(ids, "--id")
    fields = predictor.fields()
    for name in {field.name for field in fields}.intersection(ids):
        raise XgbctlError(f"--id {name!r} has the name of a column of the predictions")

    batches = data.read({*predictor.kinds, *ids}, data.share())
    # Without ids, a row is known only by its place, so even an empty one must keep it.
    tables = [
        pa.table({name: batch.stored(name) for name in ids} | predictor(batch))
        for batch in (map(Batch.without_empty_rows, batches) if ids else batches)
        if len(batch)
    ]
    schema = pa.schema([*(_id_field(data, name, tables) for name in ids), *fields])
    own = pa.concat_tables([schema.empty_table(), *(table.cast(schema) for table in tables)])
    rows = world.gather(len(own))
    unseen = sum(map(Counter, world.gather(predictor.unseen)), Counter[str]())
    if target is None:
        _serve(world, own)
        return
    output.stage(target, lambda stream: _write(stream, target, schema, _parts(world, own, rows)))
    output.commit(target)
    for rank in range(1, world.size):
        world.send(rank, b"")
    for name, count in unseen.items():
        say(f"column {name!r}: {count:,} rows have a category unseen in training, taken as missing")
    print(f"{sum(rows):,} predictions in {target}")


def _checked_output(options: PredictOptions) -> Location:
    target = locate(options.output)
    if _format(target) not in _FORMATS:
        raise XgbctlError(f"the name of --output must end in one of {', '.join(_FORMATS)}")
    output.check_writable(target, options.allow_ephemeral_output)
    if target.exists() and not options.overwrite:
        raise XgbctlError(f"{target} already exists: choose another --output, or give --overwrite")
    return target


def _format(target: Location) -> str:
    suffixes = PurePosixPath(target.base_name.lower()).suffixes
    return "".join(suffixes[-2:] if suffixes[-2:-1] == [".csv"] else suffixes[-1:])


def _id_field(data: Table, name: str, tables: list[pa.Table]) -> pa.Field:
    """A type that holds the column's values from all files unchanged."""
    if not any(name in file.kinds for file in data.files):
        matches = (pc.match_substring_regex(table[name], _PLAIN_INTEGER) for table in tables)
        whole = all(pc.all(match, min_count=0).as_py() for match in matches)
        return pa.field(name, pa.int64() if all(data.world.allgather(whole)) else pa.string())
    types = {pa.null(), *(table[name].type for table in tables)}
    plain = (type.value_type if pa.types.is_dictionary(type) else type for type in types)
    gathered = data.world.allgather([pack(pa.schema({name: type}).empty_table()) for type in plain])
    schemas = [unpack(empty).schema for part in gathered for empty in part]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(name)
    except pa.ArrowException as error:
        raise XgbctlError(f"schemas disagree on --id {name!r} in {data.source}: {error}") from None


def _parts(world: World, own: pa.Table, rows: list[int]) -> Iterator[pa.Table]:
    """Fetched one at a time, so that rank 0 never holds the other ranks' results."""
    for rank, count in enumerate(rows):
        for start in range(0, count, _ROWS_PER_PART):
            if rank == 0:
                yield own.slice(start, _ROWS_PER_PART)
            else:
                world.send(rank, b"%d" % start)
                yield unpack(world.receive(rank))


def _serve(world: World, own: pa.Table) -> None:
    while start := world.receive(0):
        world.send(0, pack(own.slice(int(start), _ROWS_PER_PART)))


def _write(
    stream: pa.NativeFile, target: Location, schema: pa.Schema, parts: Iterator[pa.Table]
) -> None:
    format = _format(target)
    if format == ".parquet":
        # Scores seldom repeat, and trying for a dictionary of them costs more than writing them.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        writer = pyarrow.parquet.ParquetWriter(stream, schema, use_dictionary=repeating)
    else:
        if codec := _FORMATS[format]:
            stream = pa.CompressedOutputStream(stream, codec)
        writer = pyarrow.csv.CSVWriter(stream, schema)
    with stream, writer:
        for part in parts:
            writer.write(part)
