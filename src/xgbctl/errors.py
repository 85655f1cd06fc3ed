"""The error that a user is meant to read."""


class XgbctlError(Exception):
    """Something the user can put right. The message names the cause and, if known, the remedy.

    Commands print it without a traceback.
    """
