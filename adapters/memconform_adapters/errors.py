"""How a call can end other than with an answer."""


class Refused(Exception):
    """The store refused the call and changed nothing.

    `code` is `invalid`, `not_found`, `tombstoned` or `provenance_conflict`.
    """

    def __init__(
        self, code: str, message: str = "", *, receipt_hash: str | None = None, deleted_at: str | None = None
    ) -> None:
        super().__init__(f"{code}: {message}" if message else code)
        self.code = code
        self.message = message
        self.receipt_hash = receipt_hash
        self.deleted_at = deleted_at


class Busy(Exception):
    """The call was not carried out, and can be sent again."""

    def __init__(self, retry_after: float | None = None) -> None:
        super().__init__("the store is busy")
        self.retry_after = retry_after


class OutcomeUnknown(Exception):
    """The call may or may not have happened. Any exception not listed here means the same."""


class SetupError(Exception):
    """The user must change something before a run can mean anything. Exit status 2."""


class Unreachable(Exception):
    """The store cannot be reached, so there is no verdict. Exit status 3."""
