"""Tables of other shapes and formats than those that the targets name."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.training.tables import numbers
from testbed.cache import cached


def _parquet(table, folder):
    pyarrow.parquet.write_table(table, folder / "0.parquet")


def _csv(table, folder, name="0.csv"):
    with pa.output_stream(folder / name) as stream:
        pyarrow.csv.write_csv(table, stream)


def _small_files(table, folder):
    for number, batch in enumerate(table.to_batches(len(table) // 1000)):
        pyarrow.parquet.write_table(pa.table(batch), folder / f"{number:04}.parquet")


def _plain(rows):
    return numbers(rows, 20)


def _with_categories(rows):
    codes = np.random.default_rng(1).integers(100_000, size=rows)
    return numbers(rows, 10).append_column(
        "shop", pa.array(np.char.add("shop ", codes.astype(str)))
    )


def _with_classes(rows):
    table = numbers(rows, 10)
    ranks = np.argsort(np.argsort(np.add(table["x0"], table["x1"])))
    return table.drop_columns("y").append_column("y", pa.array(ranks * 100 // rows))


def _with_queries(rows):
    return numbers(rows, 20).append_column("query", pa.array(np.arange(rows) // 20))


@dataclass(frozen=True)
class Shape:
    title: str
    # Of the large table. The small one has a hundredth.
    rows: int
    make: Callable = _plain
    write: Callable = _parquet
    objective: str = "binary:logistic"
    workers: int = 2
    on_s3: bool = False

    def folder(self, rows):
        def fill(folder):
            (folder / "data").mkdir()
            self.write(self.make(rows), folder / "data")

        name = "".join(filter(str.isalnum, self.title))
        return cached(f"bench-{name}-{rows}", fill) / "data"


SHAPES = [
    Shape("CSV", 1_000_000, write=_csv),
    Shape("CSV in gzip", 1_000_000, write=functools.partial(_csv, name="0.csv.gz")),
    Shape("2,000 columns", 20_000, functools.partial(numbers, columns=2000)),
    Shape("100,000 categories", 1_000_000, _with_categories),
    Shape("1,000 files", 1_000_000, write=_small_files),
    Shape("S3", 1_000_000, on_s3=True),
    Shape("100 classes", 100_000, _with_classes, objective="multi:softprob"),
    Shape("Ranking", 1_000_000, _with_queries, objective="rank:ndcg"),
    Shape("16 ranks", 1_000_000, workers=16),
]
