"""Prints, for each rule of a service, whom oslo.policy itself admits by default.

The resource is a private one of another user, in the asker's own project.
"""

import json
import sys

from oslo_config import cfg
from oslo_policy import generator, policy

PERSONAS = {"reader": ["reader"], "member": ["reader", "member"]}


class Resource(dict):
    """Has every attribute that a rule may ask for."""

    def __missing__(self, key):
        owner = key.endswith(("project_id", "project.id")) or key in ("owner", "member_id")
        return "web" if owner else "other"


def main(namespace):
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[])
    enforcer = policy.Enforcer(conf)
    conf.set_override("enforce_new_defaults", True, "oslo_policy")
    conf.set_override("enforce_scope", True, "oslo_policy")
    rules = list(generator.get_policies_dict([namespace])[namespace])
    enforcer.register_defaults(rules)
    for rule in rules:
        admits = {
            name: bool(enforcer.enforce(rule.name, Resource(), {"user_id": name, "project_id": "web", "roles": roles}))
            for name, roles in PERSONAS.items()
        }
        methods = [str(route["method"]) for route in getattr(rule, "operations", [])]
        print(json.dumps({"rule": rule.name, "documented": bool(methods), "reads": "GET" in methods, **admits}))


if __name__ == "__main__":
    main(sys.argv[1])
