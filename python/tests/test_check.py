import contextvars
import re
import uuid

import pytest
from oslo_context.context import RequestContext, get_admin_context
from oslo_policy import policy

from cluster import Cluster
from corbel_oslo import Refusal
from kinds import Connect, Log, Token
from service import DELETE, LIST, WEB

ASK = f"corbel:{DELETE}"


@pytest.mark.parametrize(
    ("user", "scope", "rule", "target", "status"),
    [
        ("milo", WEB, ASK, {}, 200),
        ("rhea", WEB, ASK, {}, 403),
        ("milo", WEB, "corbel:os_compute_api:servers:delete", {}, 200),
        ("milo", WEB, "corbel:compute:no:such", {}, 403),
        # The owner wins over the header, both ways.
        ("milo", WEB, ASK, {"project_id": "lab"}, 403),
        ("milo", WEB, ASK, {"tenant_id": "lab"}, 403),
        ("milo", WEB, ASK, {"domain_id": "acme"}, 403),
        ("mara", WEB, ASK, {"domain_id": "acme"}, 200),
        ("mara", 'domain="acme"', ASK, {}, 200),
        ("milo", WEB, ASK, {"project_id": "web-staging", "domain_id": "acme"}, 200),
        ("milo", WEB, ASK, {"project_id": None}, 403),
        ("ada", WEB, ASK, {"project_id": None}, 200),
        ("milo", WEB, f"{ASK}@request", {"project_id": "lab"}, 200),
        ("milo", WEB, f"{ASK}@system", {"project_id": "web"}, 403),
        ("ada", 'system-scope="all"', f"{ASK}@request", {}, 200),
        ("milo", WEB, f"{ASK}@project:%(server.owner)s", {"server.owner": "web", "project_id": "lab"}, 200),
        ("milo", WEB, f"{ASK}@project:%(server.owner)s", {"project_id": "web"}, 403),
        ("ada", WEB, f"{ASK}@project:%(owner)s", {"owner": None}, 403),
        ("mara", WEB, f"{ASK}@domain:acme", {}, 200),
        ("milo", WEB, ASK, {"project_id": 'web"},"x":{"é\\'}, 403),
        ("milo", WEB, ASK, {"project_id": "\ud800"}, 400),
        ("ada", WEB, f"not {ASK}@nowhere", {}, 503),
    ],
)
def test_where_a_rule_asks(
    connect: Connect, token: Token, user: str, scope: str, rule: str, target: dict[str, object], status: int
) -> None:
    assert connect({"api": "rule:base", "base": rule}).status("api", target, token(user), scope) == status


def test_a_rule_for_the_system_is_not_asked_on_the_users_project(connect: Connect, token: Token) -> None:
    service = connect()
    service.enforcer.register_default(policy.RuleDefault("delete", "!", scope_types=["system"]))
    with pytest.warns(UserWarning, match="scope check"):
        statuses = [service.status("delete", {"project_id": "web"}, token(user)) for user in ("milo", "ada")]
    assert statuses == [403, 200]


def test_the_memo_lasts_for_one_request(cluster: Cluster, connect: Connect) -> None:
    user, service, kept = uuid.uuid4().hex, connect(), []
    grant = {"kind": "grant", "actor": f"user:{user}", "role_id": "member", "target": "project:lab"}
    granted = cluster.apply(
        {"kind": "user", "id": user, "name": user, "domain_id": "acme"}, grant, grant | {"target": "project:web"}
    )
    jwt = cluster.token(user)

    def handler(ctx: RequestContext) -> bool:
        def check() -> bool:
            return service.enforcer.enforce("delete", {"project_id": "lab"}, ctx)

        assert check()
        kept.extend([cluster.apply(grant | {"delete": True}), contextvars.copy_context(), check])
        assert not service.enforcer.enforce("delete", {"project_id": "billing"}, ctx)
        return all(check() for _ in range(5))

    assert service.handle(handler, jwt, X_Corbel_Version=granted).status_int == 200
    assert cluster.asked(f'"subject":"{user}"') == 3  # the admission, lab and billing
    revoked, outliving, check = kept
    for _ in cluster.replicas:
        assert service.status("delete", {"project_id": "lab"}, jwt, X_Corbel_Version=revoked) == 403
    assert not outliving.run(check)


def test_a_later_context_does_not_change_whose_token_is_used(connect: Connect, token: Token) -> None:
    service = connect()

    def handler(ctx: RequestContext) -> bool:
        RequestContext(auth_token=token("ada"), user_id="ada")
        return service.enforcer.enforce("delete", {}, ctx)

    assert [service.handle(handler, token(user)).status_int for user in ("milo", "rhea")] == [200, 403]
    other = RequestContext(user_id="rhea", project_id="web")
    assert service.handle(lambda _: service.enforcer.enforce("delete", {}, other), token("ada")).status_int == 503


def test_with_no_middleware_the_token_is_oslo_contexts(connect: Connect, token: Token) -> None:
    service = connect()
    assert service.allows("milo", token("milo"), "delete")
    assert not service.allows("milo", token("milo", "--operation", LIST), "delete")
    assert not service.allows("milo", token("milo")[:-4] + "AAAA", "delete")
    rhea = RequestContext(auth_token=token("rhea"), user_id="rhea", project_id="web")
    for replace in (get_admin_context().update_store, lambda: RequestContext(auth_token=token("ada"), user_id="ada")):
        replace()
        with pytest.raises(Refusal, match="no_subject"):
            service.enforcer.enforce("delete", {}, rhea)


def test_each_decision_is_logged_with_its_version_and_no_token(connect: Connect, token: Token, log: Log) -> None:
    service = connect()
    service.status("list", {}, token("rhea"))
    service.status("delete", {"project_id": "a'\noutcome=allowed"}, token("rhea"))
    service.status("delete", {"project_id": "\n" * 600}, token("rhea"))
    allowed, denied, refused = (record.getMessage() for record in log.records if record.name.startswith("corbel_oslo"))
    version = r' version=\{"assignment":"raft:\d+@\w+",.*\} lag_ms=\d+'
    assert re.fullmatch(
        f"corbel decision subject='rhea' target='project:web' operation='{LIST}' outcome=allowed{version}", allowed
    )
    assert re.search(rf"""target="project:a'\\noutcome=allowed" .* outcome=denied reason='no_grant'{version}""", denied)
    assert refused.startswith("corbel refusal error=")
    assert "\n" not in refused
    assert not any(part in log.text for part in token("rhea").split("."))
