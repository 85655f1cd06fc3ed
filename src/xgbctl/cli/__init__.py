"""The commands. Each is a module with `add_arguments(parser)` and `run(arguments) -> int`.

A command imports its heavy dependencies inside `run`, so that `--help` stays instant.
"""
