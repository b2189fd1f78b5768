"""The questions that the package asks Corbel, and their answers."""

import json
from typing import NamedTuple
from urllib.parse import urlencode

from corbel_oslo.connection import Request
from corbel_oslo.document import Value
from corbel_oslo.failover import Replicas
from corbel_oslo.subject import Subject
from corbel_oslo.target import Target

_quote = json.encoder.encode_basestring_ascii


class Decision(NamedTuple):
    # Why it is denied, or None for an allow.
    denial: str | None
    version: dict[str, Value]
    lag_ms: int


class Client:
    """Every method returns a node's whole, well-formed answer, or raises a Refusal.

    A min_version is a version's JSON, or "" for none.
    """

    def __init__(self, replicas: Replicas) -> None:
        self._replicas = replicas

    def decide(self, subject: Subject, target: Target, operation: str, min_version: str) -> Decision:
        request = _check(subject, target, _quote(operation), min_version)
        return self._replicas.ask(request, lambda answer: read_decision(answer, operation))

    def roles(self, subject: Subject, target: Target, min_version: str) -> list[str]:
        """Returns the effective roles. Only a token that is in force has any."""
        return self._replicas.ask(_check(subject, target, "", min_version), read_roles)

    def in_force(self, token: str) -> bool:
        form = urlencode({"token": token}).encode()
        request = Request(b"/v4/oauth2/introspect", b"application/x-www-form-urlencoded", form)
        return self._replicas.ask(request, _read_active)


def _check(subject: Subject, target: Target, operations: str, min_version: str) -> Request:
    rest = f',"min_version":{min_version}' if min_version else ""
    body = (
        f'{{"subject":{subject.json},"target":{{"{target.key}":{_quote(target.id)}}},'
        f'"operations":[{operations}]{rest}}}'
    )
    return Request(b"/v4/authz/check", b"application/json", body.encode())


def read_decision(answer: dict[str, Value], operation: str) -> Decision | None:
    """Takes an allow only with a grant and no reason, and a denial only with a reason."""
    results, version, lag_ms = answer.get("results"), answer.get("version"), answer.get("lag_ms")
    if not (isinstance(results, dict) and isinstance(version, dict) and version and isinstance(lag_ms, int)):
        return None
    result = results.get(operation)
    if len(results) != 1 or not isinstance(result, dict):
        return None
    allowed, reason = result.get("allowed"), result.get("reason")
    if allowed is True and reason is None and result.get("via"):
        return Decision(None, version, lag_ms)
    if allowed is False and isinstance(reason, str):
        return Decision(reason, version, lag_ms)
    return None


def read_roles(answer: dict[str, Value]) -> list[str] | None:
    roles = answer.get("roles")
    if not isinstance(roles, list) or answer.get("results") or not answer.get("version"):
        return None
    names = [role for role in roles if isinstance(role, str)]
    return names if len(names) == len(roles) else None


def _read_active(answer: dict[str, Value]) -> bool | None:
    active = answer.get("active")
    return active if isinstance(active, bool) else None
