"""The one exception that stands for an expected failure."""


class AedstreamError(Exception):
    """Bad input or a missing resource. The message is one line with the cause and the remedy."""
