import pytest
from oslo_policy import policy

from cluster import corbel
from kinds import Connect, Log, Odd, Token
from odd_node import framed, refusing
from service import DELETE, Service

SHADOWED = {"delete": "corbel_shadow:delete", "corbel_proposed/delete": f"corbel:{DELETE}"}


def with_default(service: Service, check: str, deprecated: tuple[str, str] | None = None) -> Service:
    old = deprecated and policy.DeprecatedRule(*deprecated, deprecated_reason="roles", deprecated_since="1")
    service.enforcer.suppress_deprecation_warnings = True
    service.enforcer.register_default(policy.RuleDefault("delete", check, deprecated_rule=old))
    return service


def test_the_old_rule_decides_and_disagreements_are_logged(connect: Connect, token: Token, log: Log) -> None:
    service = with_default(connect(SHADOWED), "role:reader and project_id:%(project_id)s")
    cases = [("milo", "web"), ("rhea", "web"), ("milo", "web-staging")]
    assert [service.status("delete", {"project_id": owner}, token(user)) for user, owner in cases] == [200, 200, 403]
    lines = [(r.levelname, *r.getMessage().split(" version=")) for r in log.records if r.name == "corbel_oslo.shadow"]
    assert [line[:2] for line in lines] == [
        ("DEBUG", "corbel shadow agrees rule='delete' subject='milo' old=allowed corbel=allowed"),
        ("WARNING", "corbel shadow disagrees rule='delete' subject='rhea' old=allowed corbel=denied"),
        ("WARNING", "corbel shadow disagrees rule='delete' subject='milo' old=denied corbel=allowed"),
    ]
    assert all('"raft:' in line[2] for line in lines)


def test_a_refusal_changes_nothing(connect: Connect, token: Token, odd: Odd, log: Log) -> None:
    admitted = framed(200, {"roles": ["member"], "version": {"identity": "raft:1@h"}})
    node = odd(lambda body: admitted if b'"operations":[]' in body else refusing(503, "stale"))
    for check, status in [("role:member", 200), ("role:admin", 403)]:
        service = with_default(connect(SHADOWED, replicas=node.address), check)
        assert service.status("delete", {}, token("milo")) == status
    assert log.text.count("corbel shadow has no answer rule='delete' error='stale") == 2


@pytest.mark.parametrize("new_defaults", [False, True])
@pytest.mark.parametrize("deprecated", [None, ("delete", "role:reader"), ("destroy", "role:reader")])
@pytest.mark.parametrize("overrides", [{}, {"delete": "role:manager"}, {"destroy": "role:manager"}])
def test_the_old_rule_is_the_one_that_oslo_policy_would_use(
    connect: Connect, token: Token, new_defaults: bool, deprecated: tuple[str, str] | None, overrides: dict[str, str]
) -> None:
    sample = '#"delete": "role:member"\n' + "".join(f'"{name}": "{check}"\n' for name, check in overrides.items())
    written = corbel("operations", "import", "--service", "compute", "--print", "shadow-policy", "-", stdin=sample)
    outcomes = []
    for rules in (overrides, policy.parse_file_contents(written)):
        service = with_default(connect(rules), "role:member", deprecated)
        service.conf.set_override("enforce_new_defaults", new_defaults, "oslo_policy")
        outcomes.append([service.status("delete", {}, token(user)) for user in ("rhea", "milo", "mara")])
    assert "corbel_shadow:delete" in written
    assert outcomes[0] == outcomes[1]
