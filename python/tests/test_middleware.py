import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.validate import validator

import pytest
from keystonemiddleware.auth_token._request import _AuthTokenRequest
from oslo_config import cfg
from oslo_context import context
from oslo_context.context import RequestContext
from paste.deploy import loadfilter

from cluster import Cluster
from corbel_oslo import Refusal
from kinds import Connect, Odd, Token
from odd_node import framed, refusing
from service import LIST, WEB, Service, application, request


def echo(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({key: text for key, text in environ.items() if key.startswith("HTTP_")}).encode()]


@pytest.mark.parametrize(
    ("scope", "header"),
    [
        (WEB, {"HTTP_X_PROJECT_ID": "web"}),
        ("domain=acme", {"HTTP_X_DOMAIN_ID": "acme"}),
        ('system-scope="all"', {"HTTP_OPENSTACK_SYSTEM_SCOPE": "all"}),
    ],
)
def test_the_service_sees_only_what_corbel_vouches_for(
    connect: Connect, token: Token, scope: str, header: dict[str, str]
) -> None:
    believed = {name.removeprefix("HTTP_") for names in context._ENVIRON_HEADERS.values() for name in names}
    believed |= set(_AuthTokenRequest.blank("/")._all_auth_headers())
    forged = {name: "forged" for name in believed if "." not in name} | {"X_AUTH_TOKEN": ""}
    del forged["X_STORAGE_TOKEN"]  # X-Auth-Token comes before it
    reply = connect().serve(echo, "", scope, Authorization=f"bearer {token('ada')}", **forged)
    assert reply.json == header | {
        "HTTP_HOST": "localhost:80",
        "HTTP_AUTHORIZATION": f"bearer {token('ada')}",
        "HTTP_OPENSTACK_TARGET": scope,
        "HTTP_X_AUTH_TOKEN": token("ada"),
        "HTTP_X_IDENTITY_STATUS": "Confirmed",
        "HTTP_X_USER_ID": "ada",
        "HTTP_X_ROLES": "admin,manager,member,reader",
    }
    assert reply.headers["Vary"] == "OpenStack-Target"


def test_who_is_turned_away(cluster: Cluster, connect: Connect, token: Token) -> None:
    service, milo = connect(), token("milo")
    foreign = '{"identity":"raft:1@elsewhere"}'
    for status, code, jwt, scope, headers in [
        (401, "credential_missing", "", WEB, {}),
        (401, "credential_invalid", "gAAAAABfernet", WEB, {}),
        (401, "credential_invalid", milo[:-4] + "AAAA", WEB, {}),
        (401, "credential_invalid", milo + "x" * 40_000, WEB, {}),
        (401, "credential_invalid", milo, WEB, {"Authorization": f"Bearer {token('ada')}"}),
        (400, "bad_request", milo, None, {}),
        (400, "bad_request", milo, f"{WEB}, domain=acme", {}),
        (400, "bad_request", milo, WEB, {"X_Corbel_Version": '{},"subject":{"sub":"ada"}'}),
        (400, "bad_request", milo, WEB, {"X_Corbel_Version": '{"identity":7}'}),
        (403, "no_grant", milo, 'project="lab"', {}),
        (403, "no_grant", token("milo", "--operation", LIST), WEB, {}),
        (503, "unavailable", milo, WEB, {"X_Corbel_Version": foreign}),
    ]:
        reply = service.serve(echo, jwt, scope, **headers)
        assert (reply.status_int, reply.json["code"]) == (status, code), (jwt[:20], scope, headers)
        assert reply.content_type == "application/problem+json"
        assert ("WWW-Authenticate" in reply.headers) == (status == 401)

    reply = connect(svid_dir=cluster.issue("/stranger")).serve(echo, milo)
    assert (reply.status_int, reply.json["retryable"]) == (503, False)


def test_a_restricted_token_can_be_left_to_the_rules(connect: Connect, token: Token) -> None:
    service, lists = connect(require_role="false"), token("milo", "--operation", LIST)
    assert [service.status(rule, {}, lists) for rule in ("list", "delete")] == [200, 403]
    assert service.serve(echo, lists).json["HTTP_X_ROLES"] == ""
    assert service.serve(echo, lists[:-4] + "AAAA").status_int == 401


def test_a_roles_name_cannot_add_a_role(connect: Connect, token: Token, odd: Odd) -> None:
    node = odd(lambda _: framed(200, {"roles": ["x,admin", " admin", "reader"], "version": {"identity": "raft:1@h"}}))
    assert connect(replicas=node.address).serve(echo, token("rhea")).json["HTTP_X_ROLES"] == "reader"


def test_a_public_path_has_no_user(connect: Connect) -> None:
    service = connect(public_paths="/servers")
    assert "HTTP_X_USER_ID" not in service.serve(echo, "", X_User_Id="ada").json
    assert request("", path="/servers/1").get_response(service.wrap(echo)).status_int == 401


Check = Callable[[], bool]


@pytest.fixture
def shedding(connect: Connect, odd: Odd) -> tuple[Service, Check]:
    """A service whose requests are admitted, and a check that is then refused."""
    admitted = framed(200, {"roles": ["member"], "version": {"identity": "raft:1@h"}})
    node = odd(lambda body: admitted if b'"operations":[]' in body else refusing(429, "shed", "Retry-After: 7"))
    service = connect({"api": "not rule:base", "base": f"corbel:{LIST}"}, replicas=node.address)
    return service, lambda: service.enforcer.enforce("api", {}, RequestContext(user_id="milo", project_id="web"))


def test_a_refusal_is_a_503_whatever_the_service_makes_of_it(shedding: tuple[Service, Check], token: Token) -> None:
    service, check = shedding
    closed = []

    def swallowed(outcome: bool) -> bool:
        with suppress(Refusal):
            check()
        return outcome

    def generating(_: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
        try:
            start_response("200 OK", [])
            yield b""
            yield b"all" if swallowed(False) else b"some"
        finally:
            closed.append(True)

    for app in [
        application(lambda _: check()),
        application(lambda _: swallowed(False)),
        application(lambda _: swallowed(True)),
        lambda *_: check(),
        generating,
    ]:
        reply = service.serve(app, token("milo"))
        assert (reply.status_int, reply.headers["Retry-After"], reply.json["retryable"]) == (503, "7", True)
        assert b"127.0.0.1" not in reply.body
    assert closed


def test_a_refusal_breaks_off_a_body_that_has_begun(shedding: tuple[Service, Check], token: Token) -> None:
    service, check = shedding

    def app(_: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
        start_response("200 OK", [])
        yield b"first"
        with suppress(Refusal):
            check()

    chunks = service.serve(app, token("milo")).app_iter
    assert next(chunks) == b"first"
    with pytest.raises(Refusal, match="shed"):
        next(chunks)


def test_streams_and_faults_pass_through(connect: Connect, token: Token) -> None:
    service = connect()

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
        ctx = RequestContext.from_environ(environ)
        start_response("200 OK", [("Content-Type", "text/plain")])(b"written ")
        for project in ("web", "lab", "web-staging"):
            context.get_admin_context().update_store()
            yield f"{service.enforcer.enforce('list', {'project_id': project}, ctx)} ".encode()

    checked = validator(service.wrap(validator(app)))
    assert request(token("milo")).get_response(checked).body == b"written True False True "
    with pytest.raises(ZeroDivisionError):
        service.serve(lambda *_: 1 / 0, token("milo"))


def test_paste_loads_it_with_the_services_configuration(cluster: Cluster, token: Token, tmp_path: Path) -> None:
    (ini := tmp_path / "paste.ini").write_text("[filter:authtoken]\nuse = egg:corbel-oslo\npublic_paths = /\n")
    (conf := tmp_path / "nova.conf").write_text(
        f"[corbel]\nreplicas = {', '.join(cluster.addresses)}\nsvid_dir = {cluster.svid}\ntimeout = 60\n"
    )
    cfg.CONF([], default_config_files=[str(conf)], default_config_dirs=[])
    try:
        app = loadfilter(f"config:{ini}", name="authtoken")(echo)
    finally:
        cfg.CONF.reset()
    assert request(token("milo")).get_response(app).json["HTTP_X_USER_ID"] == "milo"
    assert request("", path="/").get_response(app).status_int == 200


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"replicas": ""}, "set replicas and svid_dir"),
        ({"replicas": "https://127.0.0.1:1"}, "HOST:PORT"),
        ({"replicas": "127.0.0.1:70000"}, "HOST:PORT"),
        ({"svid_dir": "/nonexistent"}, "cannot read the SVID in /nonexistent"),
        ({"timeout": "0"}, "greater than or equal"),
        ({"keystone_tokens": "maybe"}, "reject"),
        ({"replica": "127.0.0.1:1"}, "nothing reads the options"),
    ],
)
def test_bad_settings_are_explained(connect: Connect, options: dict[str, str], told: str) -> None:
    with pytest.raises(ValueError, match=told):
        connect(**options).wrap(echo)
