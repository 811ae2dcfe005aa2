"""The one failure that the local stack reports."""


class StackError(Exception):
    """The stack cannot do what was asked. The message names the cause and is fit to print."""
