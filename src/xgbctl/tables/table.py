"""A table's files, its columns' kinds, and each rank's share of its rows."""

import bisect
import difflib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.storage.location import locate
from xgbctl.storage.retries import overlapped, resuming, retrying
from xgbctl.tables import text
from xgbctl.tables.batch import Batch
from xgbctl.tables.columns import ColumnKind, common_kind
from xgbctl.tables.file import DataFile, open_listed
from xgbctl.tables.formats.csv_file import Csv
from xgbctl.tables.formats.format import Format, Spread
from xgbctl.tables.formats.parquet_file import Parquet
from xgbctl.tables.listing import Listed, list_files
from xgbctl.tables.peers import Peers, even_share, spread

# A file is of the first format that takes it.
FORMATS: Sequence[Format] = (Parquet(), Csv())

_SAMPLE_ROWS = 10_000
# Formats that are text, and so could be mistaken for a CSV.
_OTHER_FORMATS = {".json", ".jsonl", ".ndjson", ".html", ".xml", ".yaml", ".yml", ".md", ".py"}


@dataclass(frozen=True)
class Table:
    """Every method but `read` must be called by all ranks."""

    peers: Peers
    source: str
    files: list[DataFile]
    formats: dict[str, Format]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def offered_columns(self) -> list[str]:
        """Those that any file has, in the first file's order, less the stored indexes."""
        index = {name for file in self.files for name in file.index_columns}
        names = (name for file in self.files for name in [*file.columns, *file.listed.partition])
        return [name for name in dict.fromkeys(names) if name not in index]

    def require(self, columns: Iterable[str], role: str, everywhere: bool = True) -> None:
        present = [{*file.columns, *file.partition} for file in self.files]
        for column in columns:
            has = [column in names for names in present]
            if not any(has):
                raise XgbctlError(
                    f"{self.source} has no column {column!r} ({role}). {self._hint(column)}"
                )
            if everywhere and not all(has):
                raise XgbctlError(
                    f"schemas disagree: column {column!r} is in {self.files[has.index(True)]} "
                    f"but not in {self.files[has.index(False)]}"
                )

    def declared_kind(self, column: str) -> ColumnKind | None:
        """What the Parquet files say. None if the column is only ever text."""
        kinds = {str(file): file.kinds[column] for file in self.files if column in file.kinds}
        usable = {name: kind for name, kind in kinds.items() if kind}
        if unusable := kinds.keys() - usable.keys():
            raise XgbctlError(
                f"{min(unusable)}: column {column!r} holds lists, structs or the like, which "
                "XGBoost cannot use. Leave it out with --drop"
            )
        return common_kind(column, usable) if kinds else None

    def require_kinds(self, kinds: dict[str, ColumnKind]) -> None:
        """Text is not checked here. It is parsed as the kind that is asked for."""
        for column, kind in kinds.items():
            declared = self.declared_kind(column) or kind
            # pandas turns booleans into numbers as soon as one is missing.
            if {kind, declared} != {"number", "boolean"}:
                common_kind(column, {"the training data": kind, self.source: declared})

    def kinds(self, columns: Collection[str]) -> dict[str, ColumnKind]:
        kinds: dict[str, ColumnKind] = {}
        for column in columns:
            values = [file.partition[column] for file in self.files if column in file.partition]
            kinds[column] = self.declared_kind(column) or (
                text.infer(pa.array(values, pa.string())) if values else "empty"
            )
        in_csv = {column for file in self.files if file.dialect for column in file.columns}

        def undecided() -> list[str]:
            return [name for name in columns if kinds[name] == "empty" and name in in_csv]

        # The first rows decide, so that the kinds are the same on any number of ranks.
        if undecided():
            top = range(min(self.rows, _SAMPLE_ROWS))
            kinds |= self.peers.decide(lambda: self._infer(undecided(), top))
        if undecided():
            found = self._infer(undecided(), self.share())
            for later_ranks_first in reversed(self.peers.allgather(found)):
                kinds |= later_ranks_first
        return kinds

    def share(self) -> range:
        return even_share(self.rows, self.peers)

    def read(self, columns: Collection[str], rows: range) -> Iterator[Batch]:
        start = 0
        for file in self.files:
            wanted = range(max(rows.start - start, 0), min(rows.stop - start, file.rows))
            if wanted:
                stored = [column for column in file.columns if column in columns]
                attempt = functools.partial(
                    _read_file, self.formats[file.format], file, stored, wanted
                )
                for batch in resuming("read", file, attempt):
                    self.peers.check()
                    yield batch
            start += file.rows

    def _hint(self, missing: str) -> str:
        offered = {name.lower(): name for name in self.offered_columns()}
        if near := difflib.get_close_matches(missing.lower(), offered, n=1):
            return f"Did you mean {offered[near[0]]!r}?"
        names = ", ".join(repr(name[:60]) for name in list(offered.values())[:30])
        return (
            f"The first row must be the header, and is {names}"
            if self.files[0].dialect
            else f"It has {names}"
        )

    def _infer(self, columns: list[str], rows: range) -> dict[str, ColumnKind]:
        kinds: dict[str, ColumnKind] = {}
        for batch in self.read(set(columns), rows):
            for column in columns:
                if column not in kinds and column not in batch.file.kinds:
                    kind = text.infer(batch.stored(column).drop_null())
                    if kind != "empty":
                        kinds[column] = kind
            if len(kinds) == len(columns):
                break
        return kinds


def open_table(
    peers: Peers,
    source: str,
    listed: list[Listed] | None = None,
    formats: Sequence[Format] = FORMATS,
) -> Table:
    """All ranks call this. With `listed`, the table has those files, whatever is there now."""
    pa.set_cpu_count(peers.threads)
    listed = listed or peers.decide(lambda: list_files(source), list[Listed])
    # On a disk, threads would save no time, and each would keep its buffers' memory.
    each: Callable[..., Any] = map if locate(source).is_local else overlapped
    among_ranks: Spread = functools.partial(spread, peers, each)
    files = among_ranks(functools.partial(_describe, formats), listed, DataFile)
    for format in formats:
        format.find_blocks([file for file in files if file.format == format.name], among_ranks)
    # Files with no rows are left out, since their writers may have guessed the columns' types.
    files = [file for file in files if file.rows] or files[:1]
    return Table(peers, source, files, {format.name: format for format in formats})


def _describe(formats: Sequence[Format], listed: Listed) -> DataFile:
    def attempt() -> DataFile:
        suffixes = PurePosixPath(listed.name.lower()).suffixes
        if _OTHER_FORMATS.intersection(suffixes[-2:]) and suffixes[-1] not in (".csv", ".parquet"):
            raise XgbctlError(f"{listed.name} is neither Parquet nor CSV: leave it out with a glob")
        with open_listed(listed) as source:
            return next(filter(None, (format.describe(listed, source) for format in formats)))

    file = retrying("read", listed.name, attempt)
    for name, count in Counter(file.columns).items():
        if count > 1:
            raise XgbctlError(f"{file} has {count} columns named {name!r}")
    return file


def _read_file(
    format: Format, file: DataFile, columns: list[str], rows: range, done: int
) -> Iterator[Batch]:
    """The batches that hold `rows`, less the first `done` of them."""
    starts = [0, *itertools.accumulate(block.rows for block in file.blocks)]
    blocks = range(bisect.bisect(starts, rows.start) - 1, bisect.bisect_left(starts, rows.stop))
    start = starts[blocks.start]
    for count, data in format.read(file, blocks, columns):
        # A CSV line of only spaces was counted but gives no row, so the ends are scaled to fit.
        ends = np.clip([rows.start - start, rows.stop - start], 0, count)
        first, stop = ends * data.num_rows // max(count, 1)
        if first < stop and (done := done - 1) < 0:
            data = data.slice(first, stop - first)
            if len(rows) < file.rows and not file.dialect:
                data = pa.concat_batches([data])  # A view would keep other ranks' rows in memory.
            yield Batch(file, data, np.arange(first, stop) + start + 1)
        start += count
        if start >= rows.stop:
            return
