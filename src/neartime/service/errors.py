"""How a request goes wrong, on either side of the wire."""

from neartime.model.errors import InputError


class Refusal(InputError):
    """The service turned a request down, and changed nothing."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(InputError, ConnectionError):
    """No service answers, or it is stopping."""
