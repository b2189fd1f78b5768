from collections.abc import Iterator

import pytest

import identity_api
from cluster import Cluster
from kinds import Connect, Log, Token
from test_shadow import SHADOWED, with_default


@pytest.fixture(scope="module")
def keystone() -> Iterator[dict[str, str]]:
    tokens = {name: identity_api.scoped_token("milo", "web", "reader") for name in ("trust", "credential", "oauth")}
    tokens["trust"].user_id = "trustee"
    tokens["trust"].set_trust_scope(trustee_user_id="trustee", trustor_user_id="milo")
    tokens["credential"].set_application_credential("id")
    tokens["oauth"].set_oauth()
    tokens["milo"] = identity_api.scoped_token("milo", "web", "member", "reader")
    tokens["rhea"] = identity_api.scoped_token("rhea", "web", "reader")
    with identity_api.serving(tokens) as options:
        yield options


@pytest.fixture(scope="module")
def vouching(cluster: Cluster) -> dict[str, str]:
    caller = {"spiffe_id": "spiffe://corbel.local/legacy", "class": "core", "targets": ["system"]}
    cluster.apply({"kind": "caller", "asserts_chain": True, **caller})
    return {"keystone_tokens": "assert", "svid_dir": cluster.issue("/legacy"), "replicas": cluster.voter.internal}


def test_accepted_tokens_pass_only_old_rules(connect: Connect, token: Token, keystone: dict[str, str]) -> None:
    service = connect(SHADOWED | {"new": "rule:corbel_proposed/delete"}, keystone_tokens="accept", **keystone)
    with_default(service, "role:member")
    assert [service.status("delete", {}, each, None) for each in ("milo", "rhea", "junk", "")] == [200, 403, 401, 401]
    assert service.status("new", {}, "milo", None) == 503
    assert service.status("new", {}, token("milo")) == 200


def test_an_asserted_delegation_keeps_its_bounds(
    connect: Connect, keystone: dict[str, str], vouching: dict[str, str]
) -> None:
    service = connect(**vouching, **keystone)
    questions = [("list", "web"), ("delete", "web"), ("list", "web-staging")]
    for name in ("milo", "trust", "credential", "oauth"):
        statuses = [200, 200, 200] if name == "milo" else [200, 403, 403]
        assert [service.status(rule, {"project_id": owner}, name, None) for rule, owner in questions] == statuses, name


def test_keystones_users_can_be_shadowed(
    connect: Connect, keystone: dict[str, str], vouching: dict[str, str], log: Log
) -> None:
    service = with_default(connect(SHADOWED, **vouching, **keystone), "role:reader")
    assert service.status("delete", {}, "rhea", None) == 200
    assert "disagrees rule='delete' subject='rhea' old=allowed corbel=denied" in log.text


def test_asserting_needs_the_privilege(connect: Connect, keystone: dict[str, str], log: Log) -> None:
    assert connect(keystone_tokens="assert", **keystone).status("list", {}, "milo", None) == 503
    assert "not_permitted" in log.text


def test_a_deferred_rejection_has_no_user(connect: Connect, keystone: dict[str, str], vouching: dict[str, str]) -> None:
    service = connect(delay_auth_decision="true", **vouching, **keystone)
    forged = {"X_Identity_Status": "Confirmed", "X_User_Id": "ada", "OpenStack_System_Scope": "all"}
    assert service.handle(lambda ctx: ctx.user_id or ctx.system_scope, "junk", None, **forged).status_int == 403
