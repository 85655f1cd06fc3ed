"""Some rows of one file, which know where they came from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xgbctl.errors import XgbctlError
from xgbctl.tables import text
from xgbctl.tables.columns import Array, ColumnKind, as_categories, as_numbers
from xgbctl.tables.file import DataFile


@dataclass(frozen=True)
class Batch:
    file: DataFile
    data: pa.RecordBatch
    row_numbers: Array  # from 1, not counting a header or blank lines

    def __len__(self) -> int:
        return len(self.row_numbers)

    def stored(self, column: str) -> pa.Array:
        """The values as they are in the file, or in the name of its key=value directory."""
        if self.data.schema.get_field_index(column) >= 0:
            return self.data.column(column)
        return pa.repeat(pa.scalar(self.file.partition[column], pa.string()), len(self))

    def typed(self, kinds: Mapping[str, ColumnKind]) -> pa.Table:
        """Those columns, each as its kind: categories as text, and all others as numbers."""
        columns = [
            self.categories(name) if kind == "category" else self.numbers(name, kind)
            for name, kind in kinds.items()
        ]
        return pa.table(columns, names=list(kinds))

    def numbers(self, column: str, kind: ColumnKind, dtype: type = np.float32) -> Array:
        if kind == "empty":
            return np.full(len(self), np.nan, dtype)
        return as_numbers(self._typed(column, kind), dtype)

    def categories(self, column: str, verbatim: bool = False) -> pa.DictionaryArray:
        """With `verbatim`, text keeps its spaces, and "NA" is a name like any other."""
        try:
            return as_categories(
                self.stored(column) if verbatim else self._typed(column, "category")
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise XgbctlError(f"{self.file}: column {column!r} is not text: {error}") from error

    def without_empty_rows(self) -> "Batch":
        """Spreadsheets save rows that were once used as a line of delimiters."""
        if not self.file.dialect or any(not column.null_count for column in self.data.columns):
            return self
        keep = np.any([pc.is_valid(column) for column in self.data.columns], axis=0)
        return Batch(self.file, self.data.filter(keep), self.row_numbers[keep])

    def error(self, index: int, column: str, problem: str) -> XgbctlError:
        row = self.row_numbers[index]
        return XgbctlError(f"{self.file}, row {row}, column {column!r}: {problem}")

    def _typed(self, column: str, kind: ColumnKind) -> pa.Array:
        values = self.stored(column)
        if column in self.file.kinds:
            return values
        dialect = self.file.dialect if column in self.file.columns else None
        try:
            return text.parse(values, kind, bool(dialect and dialect.decimal_comma))
        except text.BadValueError as bad:
            value = values[bad.index].as_py()[:80]
            problem = f"{value!r} is not {text.EXPECTED[kind]}"
            raise UnparsedError(str(self.error(bad.index, column, problem)), column) from None


class UnparsedError(XgbctlError):
    """A value is not of its column's kind. Training can offer remedies that prediction cannot."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column
