"""The error that fakedev reports to its user."""


class FakedevError(Exception):
    """Something that the user can put right. The message is one line that names the cause."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status
