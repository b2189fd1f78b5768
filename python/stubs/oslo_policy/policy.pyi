from collections.abc import Mapping

from oslo_config import cfg

class Check:
    kind: str
    match: str
    def __init__(self, kind: str, match: str) -> None: ...

class OrCheck:
    def __init__(self, rules: list[Check]) -> None: ...
    def __call__(
        self, target: Mapping[str, object], creds: Mapping[str, object], enforcer: Enforcer, current_rule: str | None
    ) -> object: ...

class DeprecatedRule:
    name: str
    check: Check

class RuleDefault:
    check: Check
    deprecated_rule: DeprecatedRule | None
    scope_types: list[str] | None

class Enforcer:
    conf: cfg.ConfigOpts
    rules: dict[str, Check]
    file_rules: dict[str, RuleDefault]
    registered_rules: dict[str, RuleDefault]
