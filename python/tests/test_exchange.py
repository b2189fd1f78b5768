import base64
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oslo_context.context import RequestContext

from corbel_oslo import exchange
from corbel_oslo.problem import Problem
from corbel_oslo.refusal import Refusal
from kinds import Connect, Token

FERNET = "gAAAAA" + "A" * 100


def jwt_of(claims: object) -> str:
    return f"h.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.s"


class Endpoint:
    """A token endpoint on a clock that the test moves, since a real one would take 15 minutes."""

    def __init__(self) -> None:
        self.now, self.asked, self.life, self.error = 0.0, 0, 900, ""
        self.root: dict[str, bool | str] = {}

    def reply(self) -> tuple[int, dict[str, object]]:
        self.asked += 1
        if self.error:
            return 400 if self.error == "invalid_grant" else 503, {"error": self.error}
        claims = {"jti": self.asked, "restrictions": {"targets": ["project:web"]}, "corbel": {"keystone": self.root}}
        return 200, {"access_token": jwt_of(claims), "expires_in": self.life, "version": {"identity": "v"}}

    def start(self, port: int) -> None:
        self.exchanger = exchange.Exchanger([f"http://127.0.0.1:{port}"], None)

    def at(self, now: float) -> exchange.Exchanged:
        self.now = now
        return self.exchanger.exchange(FERNET)


@pytest.fixture
def endpoint(monkeypatch: pytest.MonkeyPatch) -> Iterator[Endpoint]:
    state = Endpoint()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            status, body = state.reply()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_: object) -> None:
            pass

    monkeypatch.setattr(exchange, "time", SimpleNamespace(monotonic=lambda: state.now))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        state.start(server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield state
        server.shutdown()


def test_a_jwt_is_renewed_a_minute_before_it_ends(endpoint: Endpoint) -> None:
    first = endpoint.at(0)
    assert first.version
    assert (endpoint.at(839), endpoint.asked) == (first._replace(version=""), 1)
    second = endpoint.at(840).jwt
    assert second != first.jwt
    assert (endpoint.at(1679).jwt, endpoint.asked) == (second, 2)


def test_a_jwt_serves_through_an_outage_until_it_ends(endpoint: Endpoint) -> None:
    first = endpoint.at(0).jwt
    endpoint.error = "temporarily_unavailable"
    assert [endpoint.at(now).jwt for now in (840, 849, 850, 899)] == [first] * 4
    assert endpoint.asked == 4
    with pytest.raises(Refusal):
        endpoint.at(900)
    endpoint.error = ""
    assert endpoint.at(901).jwt != first


def test_a_token_that_is_no_longer_taken_loses_its_jwt(endpoint: Endpoint) -> None:
    endpoint.at(0)
    endpoint.error = "invalid_grant"
    for now in (840, 841):
        with pytest.raises(Problem):
            endpoint.at(now)


def test_the_last_of_a_fernet_tokens_life_takes_one_exchange(endpoint: Endpoint) -> None:
    endpoint.life = 100
    assert endpoint.at(0).jwt == endpoint.at(99).jwt


def test_a_service_sees_the_user_that_keystone_would_show(
    endpoint: Endpoint, connect: Connect, token: Token, monkeypatch: pytest.MonkeyPatch
) -> None:
    service = connect(keystone_tokens="exchange", token_urls="http://127.0.0.1:1")
    for root, seen in [
        ({}, "milo True"),
        ({"not_admin_project": True}, "milo False"),
        ({"trustee_id": "heat"}, "heat True"),
        ({"trustee_id": "heat", "impersonation": True}, "milo True"),
    ]:
        endpoint.root = root
        exchanged = endpoint.at(endpoint.now + 900)._replace(jwt=token("milo"), version="")
        with monkeypatch.context() as patch:
            patch.setattr(exchange.Exchanger, "exchange", lambda *_, it=exchanged: it)
            assert service.status("list", {"project_id": "web"}, FERNET, None) == 200
            contexts: list[RequestContext] = []
            service.handle(contexts.append, FERNET, None)
        assert f"{contexts[0].user_id} {contexts[0].is_admin_project}" == seen


_WORDS = st.sampled_from(["restrictions", "targets", "corbel", "keystone", "system", "project:web"])
_JSON = st.recursive(st.none() | st.integers() | _WORDS, lambda inner: st.lists(inner) | st.dictionaries(_WORDS, inner))


@given(target=_JSON, rest=_JSON)
def test_any_reply_is_read_or_refused(target: object, rest: object) -> None:
    token = jwt_of({"restrictions": {"targets": [target]}, "corbel": rest})
    try:
        exchanged, _ = exchange._read({"access_token": token, "expires_in": 1})
    except Refusal:
        return
    assert exchanged.jwt == token
