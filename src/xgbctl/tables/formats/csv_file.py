"""CSV files. Every value is read as text, and `text` decides what it means."""

import codecs
import contextlib
import csv
import io
import itertools
import lzma
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv
from zlib_ng import gzip_ng

from xgbctl.errors import XgbctlError
from xgbctl.storage.retries import retrying
from xgbctl.tables.file import Block, DataFile, Dialect, open_listed
from xgbctl.tables.formats import csv_records
from xgbctl.tables.formats.format import Spread
from xgbctl.tables.listing import Listed

_DELIMITERS = ",;\t|"
_CODECS = {".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# Arrow has gzip too, at less than half the speed.
_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip_ng.open,
    ".gzip": gzip_ng.open,
    ".xz": lzma.open,
}
_COMPRESSED = {*_CODECS, *_OPENERS, ".zip"}

_HEAD_LINES = 1000
_LONGEST_RECORD = 2**28
_SKIP_BYTES = 2**22

_EXCEL_HINT = re.compile(rb"sep=([,;\t|])\r?\n")
_TOTALS = re.compile(rb'(?i)[,;\t| "]*((grand )?totals?|sum):?"?[,;\t|]')
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Csv:
    name = "csv"
    # The delimiter and the decimal mark are told from this much of the file's top.
    head_bytes: int = 2**18
    block_bytes: int = 2**22
    # Wide files get larger blocks, since each column of each block costs a few calls from Python.
    block_bytes_per_column: int = 2**14

    def describe(self, listed: Listed, source: pa.NativeFile) -> DataFile:
        """A CSV has no mark to know it by, so this takes any file, and must be asked last."""
        with _open(listed) as stream:
            head = _read_lines(stream, self.head_bytes, listed)
        start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        if hint := _EXCEL_HINT.match(head, start):
            start = hint.end()
        start = len(head) - len(head[start:].lstrip(b" \r\n"))
        if b"\0" in head:
            raise XgbctlError(
                f"{listed.name} is neither Parquet nor CSV in UTF-8: it has NUL bytes. If it is a "
                "table, save it as one of those; if it is not, leave it out with a glob"
            )
        text = _decode(head[start:], listed)
        delimiter = hint[1].decode() if hint else max(_DELIMITERS, key=lambda d: _fit(text, d))
        records = _records(text, delimiter)
        ends, _ = csv_records.record_ends(head[start:], delimiter)[0]
        if not records or not len(ends):
            raise XgbctlError(f"{listed.name} has no header row")
        # pandas and R write an index with no name. This is what pandas calls it on reading it back.
        names = [name.strip() or f"Unnamed: {place}" for place, name in enumerate(records[0])]
        decimal_comma = delimiter != "," and _decimal_marks(records[1:]) == {","}
        dialect = Dialect(delimiter, decimal_comma, start + int(ends[0]))
        index_columns = list(filter(_INDEX_NAME.fullmatch, names))
        return DataFile(listed, self.name, names, index_columns, [], dialect=dialect)

    def find_blocks(self, files: Sequence[DataFile], spread: Spread) -> None:
        def scan(task: tuple[DataFile, int, int | None]) -> list[csv_records.Stretch]:
            return retrying("read", task[0], lambda: self._scan(*task))

        ranges = [(file, *ends) for file in files for ends in self._scan_ranges(file)]
        scans = spread(scan, ranges, list[csv_records.Stretch])
        stretches: dict[str, list[csv_records.Stretch]] = defaultdict(list)
        for (file, _, _), scanned in zip(ranges, scans, strict=True):
            stretches[str(file)] += scanned
        for file in files:
            file.blocks = self._blocks_from(file, stretches[str(file)])

    def read(
        self, file: DataFile, blocks: range, columns: list[str]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        rows_before = sum(block.rows for block in file.blocks[: blocks.start])
        with _open(file.listed) as stream:
            _skip(stream, file.blocks[blocks.start].start)
            for block in file.blocks[blocks.start : blocks.stop]:
                data = stream.read(block.stop - block.start)
                if block is file.blocks[-1]:
                    _refuse_totals(file, data)
                batch = _parse(file, data, columns, rows_before)
                if batch.num_rows > block.rows:
                    raise XgbctlError(f"{file} changed while it was being read")
                yield block.rows, batch
                rows_before += block.rows

    def _scan_ranges(self, file: DataFile) -> list[tuple[int, int | None]]:
        """Byte ranges that can be scanned apart. A compressed file is one, from its top."""
        start = _dialect(file).header_bytes
        if _suffix(file.listed) in _COMPRESSED:
            return [(start, None)]
        size = self._block_bytes(file)
        return [(offset, offset + size) for offset in range(start, file.listed.size, size)]

    def _scan(self, file: DataFile, start: int, stop: int | None) -> list[csv_records.Stretch]:
        """Scan the lines that start in `start:stop`."""
        stretches = []
        with _open(file.listed) as stream:
            if start == _dialect(file).header_bytes:
                _skip(stream, start)
            else:
                _skip(stream, start - 1)
                start += len(_read_lines(stream, 1, file.listed)) - 1
            while stop is None or start < stop:
                data = _read_lines(
                    stream, stop - start if stop else self._block_bytes(file), file.listed
                )
                if not data:
                    break
                stretches.append(csv_records.scan(data, start, _dialect(file).delimiter))
                start += len(data)
        return stretches

    def _blocks_from(self, file: DataFile, stretches: list[csv_records.Stretch]) -> list[Block]:
        blocks, ends_quoted = csv_records.chain(stretches, _dialect(file).header_bytes)
        rows = 0
        for block in blocks:
            if block.stop - block.start > _LONGEST_RECORD + self._block_bytes(file):
                ends_quoted = True
                break
            rows += block.rows
        if ends_quoted:
            raise XgbctlError(f"{file}, row {rows + 1}: a quote is never closed")
        return blocks

    def _block_bytes(self, file: DataFile) -> int:
        return min(
            max(self.block_bytes, self.block_bytes_per_column * len(file.columns)), _LONGEST_RECORD
        )


def _refuse_totals(file: DataFile, data: bytes) -> None:
    """A spreadsheet's closing row of sums would be learnt from like any other."""
    above, _, last = data.rstrip(b"\r\n\t ,;|").rpartition(b"\n")
    # If other rows have the word too, it is a category.
    if (word := _TOTALS.match(last)) and word[1] not in above:
        raise XgbctlError(
            f"{file}: the last row starts with {word[1].decode()!r}: remove the totals"
        )


def _parse(file: DataFile, data: bytes, columns: list[str], rows_before: int) -> pa.RecordBatch:
    ragged = []

    def on_ragged_row(row: Any) -> str:
        if not row.text.strip():
            return "skip"
        ragged.append(row)
        return "error"

    if not data.isascii():
        _decode(data, file.listed, rows_before)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=file.columns, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=_dialect(file).delimiter,
                newlines_in_values=True,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(file.columns, pa.string()),
                # Asking for no columns would give all of them.
                include_columns=columns or file.columns[:1],
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise XgbctlError(
            f"{file}, row {rows_before + row.number}: {row.actual_columns} fields, but the header "
            f"has {row.expected_columns} ({_excerpt(file.columns)}). The row is {row.text[:80]!r}"
        ) from None
    arrays = [column.combine_chunks() for column in table.columns]
    return pa.record_batch(arrays, table.column_names)


@contextlib.contextmanager
def _open(listed: Listed) -> Iterator[IO[bytes]]:
    suffix = _suffix(listed)
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(open_listed(listed))
        if suffix in _CODECS:
            stream = pa.CompressedInputStream(stream, _CODECS[suffix])
        stream = io.BufferedReader(stream, 2**16)
        if suffix in _OPENERS:
            stream = stack.enter_context(_OPENERS[suffix](stream))
        elif suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            members = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
            if len(members) != 1:
                raise XgbctlError(f"{listed.name} holds {len(members)} files, not one: unpack it")
            stream = stack.enter_context(archive.open(members[0]))
        yield stream


def _skip(stream: IO[bytes], count: int) -> None:
    if stream.seekable():
        stream.seek(count)
        return
    while count and (data := stream.read(min(count, _SKIP_BYTES))):
        count -= len(data)


def _read_lines(stream: IO[bytes], count: int, listed: Listed) -> bytes:
    """`count` bytes, and the rest of the line that they end in."""
    data = stream.read(count)
    rest = b"" if data.endswith(b"\n") else stream.readline(_LONGEST_RECORD)
    if len(rest) == _LONGEST_RECORD:
        raise XgbctlError(f"{listed.name} has a line of more than {_LONGEST_RECORD >> 20} MiB")
    return data + rest


def _decode(data: bytes, listed: Listed, rows_before: int | None = None) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        near = data[max(0, error.start - 20) : error.end + 20]
        place = "" if not rows_before else f" after row {rows_before}"
        raise XgbctlError(
            f"{listed.name} is not UTF-8{place}, at {near!r}: save it as CSV in UTF-8"
        ) from None


def _records(text: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    records: list[list[str]] = []
    # A field past the csv module's limit only ends the sample. Arrow has no such limit.
    with contextlib.suppress(csv.Error):
        records.extend(itertools.islice(filter(None, reader), _HEAD_LINES))
    return records


def _fit(text: str, delimiter: str) -> tuple[bool, int, int]:
    """The right delimiter splits the header, and splits the most rows into as many fields."""
    widths = [len(record) for record in _records(text[: 2**16], delimiter)] or [0]
    return widths[0] > 1, widths[:20].count(widths[0]), widths[0]


def _decimal_marks(records: list[list[str]]) -> set[str]:
    fields = {field.strip() for record in records for field in record}
    sure = (field for field in fields if not _MAYBE_THOUSANDS.fullmatch(field))
    return {number[1] for number in map(_DECIMAL.fullmatch, sure) if number}


def _excerpt(columns: list[str]) -> str:
    return ", ".join(map(repr, columns[:3])) + (", ..." if len(columns) > 3 else "")


def _suffix(listed: Listed) -> str:
    return PurePosixPath(listed.name).suffix.lower()


def _dialect(file: DataFile) -> Dialect:
    assert file.dialect
    return file.dialect
