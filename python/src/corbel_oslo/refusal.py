"""The absence of an answer."""

BAD_REQUEST = "bad_request"
# The package's own codes.
UNREACHABLE = "unreachable"
BAD_REPLY = "bad_reply"
NO_SUBJECT = "no_subject"
BAD_RULE = "bad_rule"


class Refusal(Exception):
    """A question got no answer, which is neither an allow nor a denial.

    It must never be a LookupError: under ``rule:``, oslo.policy turns a KeyError into a denial.
    """

    def __init__(self, code: str, detail: str, retryable: bool = False, retry_after: int = 0) -> None:
        super().__init__(code, detail, retryable, retry_after)
        # Not "code", which OpenStack's fault wrappers take for an HTTP status.
        self.reason = code
        self.detail = detail
        self.retryable = retryable
        self.retry_after = retry_after

    def __str__(self) -> str:
        # oslo.log adds this, unquoted, to any line that is logged while the exception is handled.
        text = f"{self.reason}: {self.detail}"
        return text if text.isprintable() else repr(text)
