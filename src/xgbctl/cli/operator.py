"""Run the XGBoostJob controller, in a cluster or against the current kubeconfig."""

import argparse

from xgbctl.operator.flags import add_flags, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    from xgbctl.operator.daemon import main

    return main(settings)
