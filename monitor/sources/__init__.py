"""One module for each thing the agent reads. They return raw counters and fail one by one."""


class Unavailable(Exception):
    """This source has nothing to give here. The message says why, for the user."""


def describe_failure(error: Exception) -> str:
    return str(error) if isinstance(error, Unavailable) else f"{type(error).__name__}: {error}"
