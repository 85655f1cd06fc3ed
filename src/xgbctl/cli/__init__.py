"""The commands. Each is a module with `add_arguments(parser)` and `run(arguments) -> int`.

A command imports its heavy dependencies inside `run`, so that `--help` stays instant. The
commands that run as ranks, such as `train`, are in `xgbctl.programs`, and `ranks` runs them.
"""
