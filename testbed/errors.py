class SetupError(Exception):
    """The test bed cannot go on. The first line of the message names the cause."""


class NoBackendError(SetupError):
    """This machine has no way to run a whole cluster."""
