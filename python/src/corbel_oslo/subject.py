"""Who a question is about."""

import binascii
import json
import re
from dataclasses import dataclass, field

from corbel_oslo.document import read_object

_MAX_TOKEN_BYTES = 32 << 10
_JWT = re.compile(r"[A-Za-z0-9_-]++\.([A-Za-z0-9_-]++)\.[A-Za-z0-9_-]++")


@dataclass(slots=True)
class Subject:
    """A user with their chain. Printing one shows no secret."""

    user_id: str
    # The check API's "subject".
    json: str = field(repr=False)


def of_token(token: str) -> Subject | None:
    """Returns the subject of a JWT, or None for any other token. The user is only claimed until Corbel has answered.

    Keystone's own JWS tokens name no issuer, and are not Corbel's to verify.
    """
    parts = _JWT.fullmatch(token) if len(token) <= _MAX_TOKEN_BYTES else None
    if parts is None:
        return None
    try:
        claims = read_object(binascii.a2b_base64(parts[1].replace("-", "+").replace("_", "/") + "=="))
    except binascii.Error:
        return None
    user_id = claims.get("sub")
    if "iss" not in claims or not isinstance(user_id, str):
        return None
    # The pattern has let through nothing that JSON would escape.
    return Subject(user_id, f'{{"credential":"{token}"}}')


def asserted(user_id: str) -> Subject:
    """Returns a user whom the service vouches for."""
    return Subject(user_id, json.dumps({"sub": user_id}))


def asserted_delegation(user_id: str, lender_id: str, project_id: str, role_ids: list[str]) -> Subject:
    """Returns a user whom the service vouches for, held to some of the lender's roles on one project."""
    delegation = {"project_id": project_id, "role_ids": role_ids}
    return Subject(user_id, json.dumps({"sub": lender_id, "delegation_context": delegation}))
