"""What is known of the request that is being served."""

import json
import logging
from contextvars import ContextVar

from corbel_oslo.client import Client, Decision
from corbel_oslo.refusal import NO_SUBJECT, Refusal
from corbel_oslo.subject import Subject
from corbel_oslo.target import Target

LOG = logging.getLogger("corbel_oslo.decisions")

_compact = json.JSONEncoder(separators=(",", ":")).encode


class Inbound:
    """One request's subject and memo. It has one subject, and so one chain: a memo's key needs only the question."""

    __slots__ = ("_client", "_memo", "_min_version", "_outage", "refusal", "subject", "version")

    def __init__(self, client: Client, subject: Subject | None, min_version: str = "") -> None:
        self._client = client
        self._min_version = min_version
        self._memo: dict[tuple[Target, str], Decision] | None = {}
        self._outage: Refusal | None = None
        # None where Corbel cannot be asked about the user.
        self.subject = subject
        # What the user must be told, whatever the service makes of the exception.
        self.refusal: Refusal | None = None
        # The state that gave the latest answer.
        self.version: object = None

    def end(self) -> None:
        """Drops the memo, so that work which outlives the request asks afresh."""
        self._memo = self._outage = None

    def allows(self, user_id: object, target: Target, operation: str) -> bool:
        """Returns Corbel's answer for the user whom a rule is about, or raises a Refusal."""
        try:
            return self._decide(user_id, target, operation).denial is None
        except Refusal as refusal:
            self.refusal = refusal
            raise

    def _decide(self, user_id: object, target: Target, operation: str) -> Decision:
        subject, memo = self.subject, self._memo
        if subject is None or subject.user_id != user_id:
            raise Refusal(NO_SUBJECT, f"no token that Corbel takes is at hand for the user {user_id!r}")
        if memo and (decision := memo.get((target, operation))):
            self.version = decision.version
            return decision
        if self._outage:  # every node has been tried, and each further rule would wait for them again
            raise self._outage
        try:
            decision = self._client.decide(subject, target, operation, self._min_version)
        except Refusal as refusal:
            if memo is not None and refusal.retryable:
                self._outage = refusal
            raise
        self.version = decision.version
        if LOG.isEnabledFor(logging.INFO):
            _log(subject, target, operation, decision)
        return decision if memo is None else memo.setdefault((target, operation), decision)


def describe(version: object) -> str:
    """Returns a version as it is logged."""
    return _compact(version)


def _log(subject: Subject, target: Target, operation: str, decision: Decision) -> None:
    outcome = "allowed" if decision.denial is None else f"denied reason={decision.denial!r}"
    LOG.info(
        "corbel decision subject=%r target=%r operation=%r outcome=%s version=%s lag_ms=%d",
        *(subject.user_id, str(target), operation, outcome, describe(decision.version), decision.lag_ms),
    )


# Each thread and each greenlet has its own. oslo.context's is no place for it, since any new context replaces that.
CURRENT: ContextVar[Inbound | None] = ContextVar("corbel_inbound", default=None)
