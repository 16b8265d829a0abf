"""The one exception that reaches people."""


class InputError(Exception):
    """Something the user gave is wrong. The message names the cause and the fix."""
