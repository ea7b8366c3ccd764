"""Failures that a person can fix."""


class UserError(Exception):
    """Stops a command with this one line and no traceback."""
