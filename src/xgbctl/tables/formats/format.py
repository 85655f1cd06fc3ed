"""What every file format provides."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from xgbctl.tables.file import DataFile
from xgbctl.tables.listing import Listed

# Maps a function over items, with the work shared among the ranks. It also takes the result's type.
Spread: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any], Any], list[Any]]


class Format(Protocol):
    @property
    def name(self) -> str:
        """What its files have as `DataFile.format`."""

    def describe(self, listed: Listed, source: pa.NativeFile) -> DataFile | None:
        """None if the file is not of this format."""

    def find_blocks(self, files: Sequence[DataFile], spread: Spread) -> None:
        """Fill in the blocks of these files, if `describe` could not. All ranks call this."""

    def read(
        self, file: DataFile, blocks: range, columns: list[str]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The batches of those blocks, each with the number of rows that were counted for it."""
