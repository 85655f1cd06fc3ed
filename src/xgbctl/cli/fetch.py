"""Bring a finished job's model and report from its bucket, or name the volume that holds them.

The bucket is read with this machine's credentials, not the job's.
"""

import argparse

from xgbctl.cli import cluster
from xgbctl.cli.terminal import printable, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cluster.add_job_argument(parser)
    parser.add_argument("--output", metavar="FOLDER", help="default: ./NAME")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is there")
    cluster.add_cluster_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from xgbctl.client import Fetched

    jobs = cluster.jobs_of(arguments)
    result = jobs.fetch(arguments.name, arguments.output, overwrite=arguments.overwrite)
    if isinstance(result, Fetched):
        show(*(printable(str(result.folder / name)) for name in result.files))
    else:
        show(
            printable(f"The model is in {result.path} on {result.volume}."),
            printable(f"Only a pod can read it there. This job's saw it as {result.path_in_pod}."),
        )
    return 0
