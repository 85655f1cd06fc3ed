class SetupError(Exception):
    """The test bed cannot go on. The first line of the message names the cause."""
