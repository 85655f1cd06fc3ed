"""The kinds of column, and what each becomes for XGBoost."""

from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from xgbctl.errors import XgbctlError

Array: TypeAlias = npt.NDArray[Any]

# An "empty" column has no values to tell its kind by, and so goes with any other kind.
ColumnKind: TypeAlias = Literal["number", "boolean", "date", "category", "empty"]

_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TEXT_TYPES = (
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    # Hive and Impala store text without marking it as such.
    pa.binary(),
    pa.large_binary(),
)


def kind_of(type: pa.DataType) -> ColumnKind | None:
    """None for lists, structs and the like, which no tree can split on."""
    types = pa.types
    if types.is_null(type):
        return "empty"
    if types.is_dictionary(type):
        return "empty" if types.is_null(type.value_type) else "category"
    if type in _TEXT_TYPES:
        return "category"
    if types.is_boolean(type):
        return "boolean"
    if types.is_date(type) or types.is_timestamp(type):
        return "date"
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_time)
    return "number" if types.is_duration(type) or any(test(type) for test in numeric) else None


def common_kind(column: str, kinds: dict[str, ColumnKind]) -> ColumnKind:
    """The kind of a column, given its kind in each place (a file, a rank) that has it."""
    places = {kind: place for place, kind in reversed(kinds.items()) if kind != "empty"}
    if len(places) > 1:
        clash = " but ".join(f"a {kind} in {place}" for kind, place in reversed(places.items()))
        raise XgbctlError(f"schemas disagree: column {column!r} is {clash}")
    return next(iter(places), "empty")


def as_numbers(values: pa.Array, dtype: npt.DTypeLike = np.float32) -> Array:
    """Missing is NaN. Dates are days since 1970 in UTC, and times and durations are seconds."""
    type = values.type
    if pa.types.is_temporal(type):
        if pa.types.is_date(type):
            values = values.cast(pa.timestamp("ms"))
        ticks = values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())
        unit = _SECONDS_PER_DAY if kind_of(type) == "date" else 1
        days_or_seconds = as_numbers(ticks, np.float64) / _TICKS_PER_SECOND[values.type.unit] / unit
        return days_or_seconds.astype(dtype)
    if type != (wanted := pa.from_numpy_dtype(dtype)):
        values = values.cast(wanted, safe=False)
    array: Array = values.to_numpy(zero_copy_only=False)
    return array


def as_categories(values: pa.Array) -> pa.DictionaryArray:
    """Text, dictionary-encoded. A declared category counts even if no row has it."""
    if not pa.types.is_dictionary(values.type):
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
        values = values.dictionary_encode()
    names = values.dictionary.cast(pa.string())
    if names.null_count:
        return as_categories(names.take(values.indices))
    return pa.DictionaryArray.from_arrays(values.indices.cast(pa.int32()), names, safe=False)


def first_true(mask: Array) -> int | None:
    return int(mask.argmax()) if mask.any() else None
