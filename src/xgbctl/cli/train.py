"""Train a model on Parquet or CSV files: alone, with --workers, or as a job's command."""

import argparse
import functools
import json
import re
from typing import Any

from xgbctl.arguments import positive
from xgbctl.cli.ranks import add_shared_arguments, refusal, run_on_ranks
from xgbctl.training.options import TrainOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", required=True, metavar="PATH", help="a file, folder or glob; s3:// and gs:// too")
    add("--label", required=True, metavar="COLUMN", help="what to predict")
    add("--weight", metavar="COLUMN", help="each row's weight")
    add("--group", metavar="COLUMN", help="each row's query, for ranking")
    for flag, meaning in (
        ("--drop", "not a feature"),
        ("--categorical", "a category, not a number"),
    ):
        add(flag, action="extend", nargs="+", default=[], metavar="COLUMN", help=meaning)
    validation = parser.add_mutually_exclusive_group()
    validation.add_argument("--valid", metavar="PATH", help="a table to validate on")
    validation.add_argument(
        "--valid-fraction", type=_fraction, metavar="F", help="validate on this share of --data"
    )
    add("--rounds", type=positive, default=100, metavar="N", help="default: %(default)s")
    add(
        "--early-stopping",
        "--early-stopping-rounds",
        type=positive,
        metavar="N",
        help="stop after N rounds with no gain in the last metric, and keep the best round",
    )
    add(
        "--param",
        action="append",
        type=_parameter,
        default=[],
        metavar="NAME=VALUE",
        help="any parameter of XGBoost's; repeat it for more",
    )
    for name, meaning in (
        ("objective", "default: inferred from the label"),
        ("seed", "for sampling and for --valid-fraction"),
    ):
        add(
            f"--{name}",
            dest="param",
            action="append",
            type=functools.partial(_parameter, prefix=f"{name}="),
            metavar=name.upper(),
            help=meaning,
        )
    add("--output", metavar="FOLDER", help="where the model goes; a tuning run may have none")
    add_shared_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.early_stopping and not (arguments.valid or arguments.valid_fraction):
        raise refusal("--early-stopping needs --valid or --valid-fraction")
    parameters: dict[str, Any] = {}
    for name, value in arguments.param:
        if name == "eval_metric":
            metrics = value if isinstance(value, list) else str(value).split(",")
            parameters[name] = [*parameters.get(name, []), *(str(one).strip() for one in metrics)]
        elif parameters.setdefault(name, value) != value:
            raise refusal(f"{name} is given twice, as {parameters[name]} and as {value}")
    for name in ("seed", "random_state", "num_class", "nthread", "n_jobs", "max_bin"):
        if type(parameters.get(name, 0)) is not int:
            raise refusal(f"{name} must be a whole number, not {parameters[name]!r}")
    arguments.parameters = parameters
    return run_on_ranks(TrainOptions, arguments)


def _fraction(text: str) -> float:
    if not re.fullmatch(r"[\d.e-]+", text) or not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
    return float(text)


def _parameter(text: str, prefix: str = "") -> tuple[str, Any]:
    name, _, value = (part.strip() for part in (prefix + text).partition("="))
    if not (name and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        return name, value if name in ("objective", "device") else json.loads(value)
    except ValueError:
        return name, value
