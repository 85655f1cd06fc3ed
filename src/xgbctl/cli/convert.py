"""Rewrite xgboostjob.kubeflow.org manifests, and exported jobs, so that they can be applied.

The result goes to standard output, without the comments. Other kinds pass through unchanged.
The exit status is 1 if something is left to mend by hand.
"""

import argparse
import sys

from xgbctl.cli.file_arguments import add_file_arguments, files_from

add_arguments = add_file_arguments


def run(arguments: argparse.Namespace) -> int:
    from xgbctl.manifest import check, documents
    from xgbctl.manifest.convert import convert

    sources = files_from(arguments)
    converted, notes = convert([item for source in sources for item in documents.read(source)])
    jobs = check.jobs_in(", ".join(sources), converted)
    left = [f"{check.title(job)}: {problem}" for job in jobs for problem in check.problems(job)]
    sys.stdout.buffer.write(documents.dump(converted).encode())
    for line in [*(f"note: {note}" for note in notes), *(f"error: {problem}" for problem in left)]:
        print(line, file=sys.stderr)
    return 1 if left else 0
