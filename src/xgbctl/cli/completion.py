"""Print the script that completes commands, flags and the names of jobs.

bash, in ~/.bashrc:                  eval "$(xgbctl completion bash)"
zsh, in ~/.zshrc after compinit:     eval "$(xgbctl completion zsh)"
fish, in ~/.config/fish/config.fish: xgbctl completion fish | source
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])


def run(arguments: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["xgbctl"], shell=arguments.shell))
    return 0
