"""Give a suspended job its pods again."""

import argparse

from xgbctl.cli import cluster, suspend

add_arguments = suspend.add_arguments


def run(arguments: argparse.Namespace) -> int:
    return suspend.switch(arguments.names, cluster.jobs_of(arguments).resume, "resumed")
