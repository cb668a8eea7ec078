"""What a connection tells its keeper. They are apart so that the keeper need not load the SDK to name them."""


class CutOffError(Exception):
    """A call got no answer because the connection failed."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.sent = sent
        """False if the server is known not to have acted on it."""


class WrongEraError(ConnectionError):
    """The server may do better with the other way of opening a session."""
