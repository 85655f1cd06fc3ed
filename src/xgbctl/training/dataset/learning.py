"""Learning the encoder: the same features, and the same codes for categories, on all ranks."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import msgspec
import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.model.encoder import Encoder, Feature
from xgbctl.runtime.group.world import World
from xgbctl.tables.columns import ColumnKind, as_categories, common_kind, kind_of

Kinds: TypeAlias = dict[str, ColumnKind]

# Each category is a bin in every node's histogram. A column with this many is surely an id.
MOST_CATEGORIES = 1_000_000

# XGBoost refuses the first three, and loses control characters on the way through JSON.
_FORBIDDEN_IN_NAMES = re.compile(r"[\[\]<\x00-\x1f]")


class _Seen(msgspec.Struct):
    kind: ColumnKind
    categories: list[str]
    integer_type: str | None


def learn_encoder(
    world: World, frames: dict[str, pa.Table], declared: Kinds, earlier: Sequence[Feature]
) -> Encoder:
    """Match columns by name across ranks and data sets. The order is that of rank 0's first frame.

    A `declared` kind is one that the column had in its file, such as a date that is a number now.
    The features of an `earlier` model keep their order and their codes.
    """
    own = {f"rank {world.rank}'s {name} data": _survey(frame) for name, frame in frames.items()}
    gathered = world.gather(own, dict[str, dict[str, _Seen]])
    places = {place: columns for part in gathered for place, columns in part.items()}
    features, kinds = world.decide(lambda: _merge(places, earlier), tuple[list[Feature], Kinds])
    return Encoder(features, kinds | declared)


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


def _merge(
    places: dict[str, dict[str, _Seen]], earlier: Sequence[Feature]
) -> tuple[list[Feature], Kinds]:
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
    features, kinds = [], Kinds()
    for name, model_name in zip(first, _model_names(list(first)), strict=True):
        seen = {place: columns[name] for place, columns in places.items()}
        kinds[name] = common_kind(name, {place: one.kind for place, one in seen.items()})
        if kinds[name] != "category":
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
    return features, kinds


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
