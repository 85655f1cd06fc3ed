"""Apply a model of `xgbctl train` to a table. The predictions keep the order of its rows."""

import argparse

from xgbctl.cli.ranks import add_shared_arguments, run_on_ranks
from xgbctl.training.options import PredictOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="FOLDER", help="the --output of xgbctl train")
    add("--data", required=True, metavar="PATH", help="a file, folder or glob; s3:// and gs:// too")
    add(
        "--id",
        dest="ids",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns to copy into the output",
    )
    add("--output", required=True, metavar="FILE", help=".parquet, .csv, .csv.gz or .csv.zst")
    add_shared_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    return run_on_ranks(PredictOptions, arguments)
