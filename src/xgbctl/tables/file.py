"""What is known of a file before its rows are read. Ranks send these to each other."""

import msgspec
import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.storage.location import locate
from xgbctl.tables.columns import ColumnKind
from xgbctl.tables.listing import Listed


class Block(msgspec.Struct, array_like=True):
    """Rows that can be read by themselves: a row group, or the bytes `start:stop` of a CSV."""

    rows: int
    start: int = 0
    stop: int = 0


class Dialect(msgspec.Struct):
    delimiter: str
    decimal_comma: bool
    header_bytes: int


class DataFile(msgspec.Struct):
    listed: Listed
    format: str
    columns: list[str]
    # Columns that are never features: a data frame's index, and a CSV's unnamed columns.
    index_columns: list[str]
    blocks: list[Block]
    # Parquet only. None stands for a type that cannot be used.
    kinds: dict[str, ColumnKind | None] = {}
    # CSV only.
    dialect: Dialect | None = None

    def __str__(self) -> str:
        return self.listed.name

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def partition(self) -> dict[str, str | None]:
        return self.listed.outer_partition | self.listed.partition


def open_listed(listed: Listed) -> pa.NativeFile:
    location = locate(listed.name)
    file = location.filesystem.open_input_file(location.path)
    if file.size() != listed.size:
        raise XgbctlError(
            f"{listed.name} has {file.size()} bytes, but had {listed.size} when first listed: "
            "it has changed, or the ranks see different files"
        )
    return file
