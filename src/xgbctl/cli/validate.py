"""Check XGBoostJob manifests as `kubectl apply` would, with no cluster. Other kinds are skipped."""

import argparse
import sys

from xgbctl.cli.file_arguments import add_file_arguments, files_from
from xgbctl.errors import XgbctlError

add_arguments = add_file_arguments


def run(arguments: argparse.Namespace) -> int:
    from xgbctl.manifest.check import load_jobs, title

    status = 0
    for source in files_from(arguments):
        try:
            for job in load_jobs(source):
                print(f"{source}: {title(job)} is valid")
        except XgbctlError as error:
            print(error, file=sys.stderr)
            status = 1
    return status
