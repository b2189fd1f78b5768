"""Fernet tokens, which the control plane trades for JWTs that any replica can verify."""

import base64
import hashlib
import http.client
import json
import ssl
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from corbel_oslo import problem
from corbel_oslo.document import read_object
from corbel_oslo.refusal import BAD_REPLY, UNREACHABLE, Refusal
from corbel_oslo.target import SYSTEM, Target

_MAX_KEPT = 10_000
_MAX_FERNET_BYTES = 2048
_MAX_REPLY_BYTES = 1 << 16
# Longer than a voter waits for Keystone.
_TIMEOUT = 30
# A JWT is replaced this long before it ends, so that it outlasts the request. If that fails, it serves on.
_MARGIN = 60
_RETRY = 10
_FORM = {
    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
    "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
}


class Exchanged(NamedTuple):
    jwt: str
    scope: Target
    # One at which a replica knows the token's user. It is given only to the request that exchanged.
    version: str


class _Kept(NamedTuple):
    exchanged: Exchanged
    renew_at: float
    ends_at: float


class Exchanger:
    """Keeps the JWT of each token. That is no decision: a replica tests it, and Keystone's revocations, every time."""

    def __init__(self, urls: list[str], ca_file: str | None) -> None:
        self._urls = [urlsplit(url) for url in urls]
        for url in self._urls:
            local = url.scheme == "http" and url.hostname in {"127.0.0.1", "::1", "localhost"}
            if not url.hostname or url.username or not (url.scheme == "https" or local):
                raise ValueError("each of token_urls must be an https:// URL with no password, or http:// on loopback")
        if not urls:
            raise ValueError("keystone_tokens = exchange needs token_urls")
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._kept: OrderedDict[bytes, _Kept] = OrderedDict()
        self._lock = threading.Lock()

    def takes(self, token: str) -> bool:
        return token.startswith("gAAAAA") and token.isascii() and len(token) <= _MAX_FERNET_BYTES

    def exchange(self, token: str) -> Exchanged:
        """Raises a Problem if the token is not valid, and a Refusal if that cannot be told."""
        key, now = hashlib.sha256(token.encode()).digest(), time.monotonic()
        kept = self._kept.get(key)
        if kept and now >= kept.ends_at:
            kept = None
        if kept and now < kept.renew_at:
            return kept.exchanged
        if kept:  # other requests go on with the old one meanwhile
            self._keep(key, kept._replace(renew_at=now + _RETRY))
        try:
            exchanged, life = self._ask(token)
        except Refusal:
            if kept and time.monotonic() < kept.ends_at:
                return kept.exchanged
            raise
        except problem.Problem:
            with self._lock:
                self._kept.pop(key, None)
            raise
        # A short life is the rest of the Fernet token's own, which no further exchange would lengthen.
        renew_after = life - _MARGIN if life > 2 * _MARGIN else life
        self._keep(key, _Kept(exchanged._replace(version=""), now + renew_after, now + life))
        return exchanged

    def _keep(self, key: bytes, kept: _Kept) -> None:
        with self._lock:
            self._kept[key] = kept
            self._kept.move_to_end(key)
            if len(self._kept) > _MAX_KEPT:
                self._kept.popitem(last=False)

    def _ask(self, token: str) -> tuple[Exchanged, int]:
        form, failure = urlencode(_FORM | {"subject_token": token}), ""
        for url in self._urls:
            connection = (
                http.client.HTTPSConnection(url.netloc, timeout=_TIMEOUT, context=self._tls)
                if url.scheme == "https"
                else http.client.HTTPConnection(url.netloc, timeout=_TIMEOUT)
            )
            try:
                with closing(connection):
                    path = f"{url.path.rstrip('/')}/v4/oauth2/token"
                    connection.request("POST", path, form, {"Content-Type": "application/x-www-form-urlencoded"})
                    response = connection.getresponse()
                    reply = read_object(response.read(_MAX_REPLY_BYTES))
            except (OSError, http.client.HTTPException) as error:
                failure = f"{url.netloc}: {error}"
                continue
            if response.status == HTTPStatus.OK:
                return _read(reply)
            if reply.get("error") == "invalid_grant":
                raise problem.bad_token("the token is unscoped, or Keystone or Corbel does not take it")
            failure = f"{url.netloc}: {response.status} {reply.get('error_description')}"
        raise Refusal(UNREACHABLE, f"no voter exchanged the token: {failure}", retryable=True)


def _read(reply: Mapping[str, object]) -> tuple[Exchanged, int]:
    jwt, life = reply.get("access_token"), reply.get("expires_in")
    try:
        claims = json.loads(base64.urlsafe_b64decode(str(jwt).split(".")[1] + "=="))
        kind, _, name = claims["restrictions"]["targets"][0].partition(":")
        scope = {"system": SYSTEM, "domain": Target("domain_id", name), "project": Target("project_id", name)}[kind]
    except (AttributeError, LookupError, TypeError, ValueError):
        scope = None
    if not isinstance(jwt, str) or not isinstance(life, int) or scope is None:
        raise Refusal(BAD_REPLY, "the token endpoint gave no scoped token")
    return Exchanged(jwt, scope, json.dumps(reply.get("version"))), life
