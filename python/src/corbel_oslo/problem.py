"""The replies that the middleware itself gives, as RFC 9457 documents. They tell nothing of the deployment."""

import json
import logging
from http import HTTPStatus
from wsgiref.types import StartResponse

from corbel_oslo.refusal import BAD_REQUEST, Refusal

LOG = logging.getLogger(__name__)


class Problem(Exception):
    def __init__(self, status: HTTPStatus, code: str, detail: str, *headers: tuple[str, str]) -> None:
        super().__init__(detail)
        self._status, self._code, self._headers = status, code, headers

    def send(self, start_response: StartResponse) -> list[bytes]:
        status = self._status
        retryable = any(name == "Retry-After" for name, _ in self._headers)
        document = {"title": status.phrase, "status": status, "code": self._code, "detail": str(self)}
        body = json.dumps(document | {"retryable": retryable}).encode()
        headers = [("Content-Type", "application/problem+json"), ("Content-Length", str(len(body))), *self._headers]
        start_response(f"{status.value} {status.phrase}", headers)
        return [body]


def bad_request(detail: str) -> Problem:
    return Problem(HTTPStatus.BAD_REQUEST, BAD_REQUEST, detail)


def no_token() -> Problem:
    detail = "send a token, as X-Auth-Token or as Authorization: Bearer"
    return Problem(HTTPStatus.UNAUTHORIZED, "credential_missing", detail, ("WWW-Authenticate", "Bearer"))


def bad_token(detail: str = "the token does not verify, has expired or is revoked") -> Problem:
    challenge = ("WWW-Authenticate", 'Bearer error="invalid_token"')
    return Problem(HTTPStatus.UNAUTHORIZED, "credential_invalid", detail, challenge)


def no_role() -> Problem:
    return Problem(HTTPStatus.FORBIDDEN, "no_grant", "the token shows no role on the OpenStack-Target")


def report(refusal: Refusal) -> Problem:
    """Logs a refusal, and returns what the user is told of it."""
    LOG.warning("corbel refusal error=%r", str(refusal))
    if refusal.reason == BAD_REQUEST:
        return bad_request("the target or the version is malformed")
    later = [("Retry-After", str(max(1, refusal.retry_after)))] if refusal.retryable else []
    return Problem(HTTPStatus.SERVICE_UNAVAILABLE, "unavailable", "access cannot be decided now", *later)
