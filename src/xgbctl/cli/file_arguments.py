"""Manifests on the command line: plainly, or after `-f` as kubectl takes them."""

import argparse

from xgbctl.errors import XgbctlError


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="YAML or JSON; - is standard input"
    )
    parser.add_argument(
        "-f", "--filename", action="append", default=[], metavar="FILE", help="the same"
    )


def files_from(arguments: argparse.Namespace) -> list[str]:
    if files := [*arguments.filename, *arguments.files]:
        return files
    raise XgbctlError("name a file, or - for standard input")
