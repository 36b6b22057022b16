"""The one exception that reaches the user, as a single line."""


class UserError(Exception):
    """Its message names the cause."""
