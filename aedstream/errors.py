"""The one exception that stands for an expected failure."""

from .redaction import hide_secrets


class AedstreamError(Exception):
    """Bad input or a missing resource. The message is one line with the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(hide_secrets(message))
