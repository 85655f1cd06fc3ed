"""One list of features, with one dictionary for each category, on every rank."""

import re
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xgbctl.errors import XgbctlError
from xgbctl.runtime.world import World
from xgbctl.training.columns import Array, Kind, as_categories, as_numbers, common_kind, kind_of

# Each category is a bin in every node's histogram. Far below this, a column is an id.
MOST_CATEGORIES = 1_000_000

# XGBoost refuses the first three, and loses control characters on the way through JSON.
_FORBIDDEN_IN_NAMES = re.compile(r"[\[\]<\x00-\x1f]")


class Feature(msgspec.Struct, frozen=True):
    name: str
    model_name: str
    # A category's code is its place here. None for a number.
    categories: list[str] | None = None
    # Such as "int64", where a data frame's categories were whole numbers.
    integer_type: str | None = None


class _Seen(msgspec.Struct):
    kind: Kind
    categories: list[str]
    integer_type: str | None


def agree_on_features(
    world: World, frames: dict[str, pa.Table], earlier: Sequence[Feature] = ()
) -> list[Feature]:
    """Match columns by name across ranks and data sets. The order is that of rank 0's first frame.

    The features of an `earlier` model keep their order and their codes.
    """
    own = {f"rank {world.rank}'s {name} data": _survey(frame) for name, frame in frames.items()}
    gathered = world.gather(own, dict[str, dict[str, _Seen]])
    places = {place: columns for part in gathered for place, columns in part.items()}
    return world.decide(lambda: _merge(places, earlier), list[Feature])


def encode(frame: pa.Table, features: Sequence[Feature]) -> pa.Table:
    """The features' columns, in order, with categories replaced by their codes."""
    columns = []
    for feature in features:
        column = frame[feature.name]
        if feature.categories:
            chunks = [as_categories(chunk) for chunk in column.chunks]
            column = pa.chunked_array(codes(chunks, feature.categories), pa.int32())
        elif kind_of(column.type) == "category":
            column = pa.nulls(len(column))
        columns.append(column)
    return pa.table(columns, names=[feature.model_name for feature in features])


def codes(chunks: Sequence[pa.DictionaryArray], categories: Sequence[str]) -> list[pa.Array]:
    """Each value's place among `categories`, or null."""
    # One look-up for all chunks, since each builds a hash table of the categories.
    names = pa.chunked_array([chunk.dictionary for chunk in chunks], pa.string())
    places = pc.index_in(names, pa.array(categories, pa.string())).combine_chunks()
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
    return [
        places[start:].take(chunk.indices) for start, chunk in zip(starts, chunks, strict=False)
    ]


def dense(encoded: pa.Table) -> Array:
    by_column = np.empty((encoded.num_columns, encoded.num_rows), np.float32)
    for target, column in zip(by_column, encoded.columns, strict=True):
        if column.num_chunks:
            np.concatenate([as_numbers(chunk) for chunk in column.chunks], out=target)
    return np.ascontiguousarray(by_column.T)


def _survey(frame: pa.Table) -> dict[str, _Seen]:
    seen = {}
    for name, column in zip(frame.column_names, frame.columns, strict=True):
        kind = kind_of(column.type)
        if name in seen:
            raise XgbctlError(f"two columns are named {name!r}")
        if kind is None:
            raise XgbctlError(f"column {name!r} is of type {column.type}, which XGBoost cannot use")
        seen[name] = _Seen(kind if column.null_count < len(column) else "empty", [], None)
        if kind == "category":
            names = [as_categories(chunk).dictionary for chunk in column.chunks]
            distinct = pa.chunked_array(names, pa.string()).unique()
            _check_count(name, len(distinct))
            values = getattr(column.type, "value_type", column.type)
            integer_type = str(values) if pa.types.is_integer(values) else None
            seen[name] = _Seen(kind if distinct else "empty", distinct.to_pylist(), integer_type)
    return seen


def _merge(places: dict[str, dict[str, _Seen]], earlier: Sequence[Feature]) -> list[Feature]:
    if earlier:
        known = {
            old.name: _Seen("category" if old.categories else "empty", [], old.integer_type)
            for old in earlier
        }
        places = {"xgb_model": known} | places
    (first_place, first), *_ = places.items()
    for place, columns in places.items():
        for name in first.keys() ^ columns.keys():
            has, lacks = (first_place, place) if name in first else (place, first_place)
            raise XgbctlError(f"schemas disagree: column {name!r} is in {has} but not in {lacks}")

    old_categories = {old.name: old.categories for old in earlier}
    features = []
    for name, model_name in zip(first, _model_names(list(first)), strict=True):
        seen = {place: columns[name] for place, columns in places.items()}
        if common_kind(name, {place: one.kind for place, one in seen.items()}) != "category":
            features.append(Feature(name, model_name))
            continue
        if earlier and not old_categories[name]:
            raise XgbctlError(f"column {name!r} is a category, but xgb_model has none for it")
        types = {one.integer_type for one in seen.values() if one.kind == "category"}
        integer_type = types.pop() if len(types) == 1 else None
        old = old_categories.get(name) or []
        new = {category for one in seen.values() for category in one.categories}.difference(old)
        categories = old + sorted(new, key=int if integer_type else None)
        _check_count(name, len(categories))
        features.append(Feature(name, model_name, categories, integer_type))
    return features


def _model_names(names: list[str]) -> list[str]:
    taken, model_names = set(names), []
    for name in names:
        model_name = _FORBIDDEN_IN_NAMES.sub("_", name)
        while model_name != name and model_name in taken:
            model_name += "_"
        taken.add(model_name)
        model_names.append(model_name)
    return model_names


def _check_count(name: str, count: int) -> None:
    if count > MOST_CATEGORIES:
        raise XgbctlError(
            f"column {name!r} has over {MOST_CATEGORIES:,} different values, too many for a "
            "category. If it is an id or free text, drop it"
        )
