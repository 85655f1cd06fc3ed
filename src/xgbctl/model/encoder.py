"""The one way from a table's rows to the numbers that XGBoost sees, in training and afterwards."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xgbctl.tables.columns import Array, ColumnKind, as_categories, as_numbers, kind_of


class Feature(msgspec.Struct, frozen=True):
    """These fields are part of a checkpoint's fingerprint, so a new one needs a migration."""

    name: str
    # The same, less the characters that XGBoost does not allow.
    model_name: str
    # A category's code is its place here. None for a number.
    categories: list[str] | None = None
    # Such as "int64", where a data frame's categories were whole numbers.
    integer_type: str | None = None


class Encoded(NamedTuple):
    # The features in the model's order and under its names, with categories as their codes.
    table: pa.Table
    # By column, how many rows had a category that the encoder does not know. They are missing now.
    unseen: Counter[str]


class Encoder:
    def __init__(self, features: Sequence[Feature], kinds: Mapping[str, ColumnKind]) -> None:
        """A model that was trained on arrays has no features."""
        self.features = list(features)
        self.kinds = dict(kinds)
        self._categories = {
            feature.name: pa.array(feature.categories, pa.string())
            for feature in features
            if feature.categories
        }

    def kinds_to_read(self) -> dict[str, ColumnKind]:
        """What to ask a file for. A category that had no values in training is an empty column."""
        return {
            name: "empty" if kind == "category" and name not in self._categories else kind
            for name, kind in self.kinds.items()
        }

    def encode(self, rows: pa.Table) -> Encoded:
        columns, unseen = [], Counter[str]()
        for feature in self.features:
            column = rows[feature.name]
            if feature.name in self._categories:
                chunks = [as_categories(chunk) for chunk in column.chunks]
                column = codes(chunks, self._categories[feature.name])
                unseen[feature.name] = column.null_count - sum(one.null_count for one in chunks)
            elif kind_of(column.type) == "category":
                column = pa.nulls(len(column))
            columns.append(column)
        names = [feature.model_name for feature in self.features]
        return Encoded(pa.table(columns, names=names), +unseen)


def codes(chunks: Sequence[pa.DictionaryArray], categories: pa.Array) -> pa.ChunkedArray:
    """Each value's place among `categories`, or null."""
    # One look-up for all chunks, since each builds a hash table of the categories.
    names = pa.chunked_array([chunk.dictionary for chunk in chunks], pa.string())
    places = pc.index_in(names, categories).combine_chunks()
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
    coded = [
        places[start:].take(chunk.indices) for start, chunk in zip(starts, chunks, strict=False)
    ]
    return pa.chunked_array(coded, pa.int32())


def dense(encoded: pa.Table) -> Array:
    """An encoded table as one array of 32-bit floats, with NaN for what is missing."""
    by_column = np.empty((encoded.num_columns, encoded.num_rows), np.float32)
    for target, column in zip(by_column, encoded.columns, strict=True):
        if column.num_chunks:
            np.concatenate([as_numbers(chunk) for chunk in column.chunks], out=target)
    return np.ascontiguousarray(by_column.T)
