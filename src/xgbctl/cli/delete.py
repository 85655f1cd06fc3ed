"""Delete jobs, with their pods and logs. What they wrote to a bucket or a volume stays."""

import argparse

from xgbctl.cli import cluster
from xgbctl.errors import XgbctlError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cluster.add_job_argument(parser, "+")
    parser.add_argument("--ignore-not-found", action="store_true", help="a missing job is no error")
    cluster.add_cluster_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from xgbctl.client import JobNotFoundError

    jobs, missing = cluster.jobs_of(arguments), []
    for name in arguments.names:
        try:
            jobs.delete(name)
        except JobNotFoundError as error:
            missing.append(str(error))
        else:
            cluster.confirm(name, "deleted")
    if missing and not arguments.ignore_not_found:
        raise XgbctlError("; ".join(missing))
    return 0
