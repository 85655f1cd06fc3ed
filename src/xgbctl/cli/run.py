"""Run an XGBoostJob's commands as processes on this machine, under the operator's own rules.

The exit status is 0 if the job succeeded and 1 if it failed.
"""

import argparse

from xgbctl.cli.file_arguments import add_file_arguments, files_from
from xgbctl.errors import XgbctlError

add_arguments = add_file_arguments


def run(arguments: argparse.Namespace) -> int:
    from xgbctl.local.launcher import run_job
    from xgbctl.manifest.check import load_jobs, title

    jobs = [job for source in files_from(arguments) for job in load_jobs(source)]
    if len(jobs) > 1:
        raise XgbctlError(f"give one job at a time, not {', '.join(map(title, jobs))}")
    return run_job(jobs[0]).exit_status
