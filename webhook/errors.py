"""The exception that is shown to the user without a traceback."""


class InputError(Exception):
    """Something the user gave is wrong. The message names the cause and the fix."""
