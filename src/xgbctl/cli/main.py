"""Finds the command, runs it, and turns its errors into one line and an exit status."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

from xgbctl.errors import XgbctlError

COMMANDS = {
    "train": "train a model on a table",
    "predict": "apply a trained model to a table",
    "run": "run an XGBoostJob as processes on this machine",
    "validate": "check XGBoostJob manifests, with no cluster",
    "convert": "rewrite old or exported XGBoostJob manifests",
    "smoke": "prove that the ranks of a job can work together",
    "operator": "run the XGBoostJob controller",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"xgbctl {version('xgbctl')}")
        return 0
    arguments = _parser(words[0] if words else None).parse_args(words)
    try:
        status: int = arguments.run(arguments)
    except XgbctlError as error:
        print(f"xgbctl {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xgbctl", description="Distributed XGBoost, on Kubernetes or on this machine."
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"xgbctl.cli.{name}")
            subparser.description = module.__doc__
            subparser.set_defaults(run=module.run)
            module.add_arguments(subparser)
    return parser
