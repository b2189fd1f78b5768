"""The oslo.policy check ``corbel:OPERATION[@PLACE]``."""

import logging
import re
from collections.abc import Mapping

from oslo_context import context
from oslo_policy import policy

from corbel_oslo import settings, subject
from corbel_oslo.inbound import CURRENT, Inbound
from corbel_oslo.refusal import BAD_RULE, Refusal
from corbel_oslo.target import SYSTEM, Target

LOG = logging.getLogger(__name__)

Attributes = Mapping[str, object]

_SYNTAX = re.compile(r"([^@]+)(?:@(?:(system|request)|(project|domain):(?:%\(([^()]+)\)s|([^%]+))))?")
_USAGE = "write corbel:OPERATION, then any of @system, @request, @project:%(KEY)s and @domain:%(KEY)s"


class CorbelCheck(policy.Check):
    """Passes if Corbel allows the operation at the place, and raises a Refusal if Corbel does not answer."""

    def __init__(self, kind: str, match: str) -> None:
        super().__init__(kind, match)
        # An exception here would keep the whole policy file from loading.
        parts = _SYNTAX.fullmatch(match)
        self._operation, self._fixed, self._kind, self._key, self._id = parts.groups("") if parts else [""] * 5
        if parts is None:
            LOG.error("the check %r is malformed: %s", str(self), _USAGE)

    def __call__(
        self, target: Attributes, creds: Attributes, enforcer: policy.Enforcer, current_rule: str | None = None
    ) -> bool:
        inbound = inbound_of(enforcer)
        if not self._operation:
            inbound.refusal = Refusal(BAD_RULE, f"the check {str(self)!r} is malformed: {_USAGE}")
            raise inbound.refusal
        if self._kind:
            place = self._named(target)
        elif self._fixed:
            place = SYSTEM if self._fixed == "system" else _scope(creds)
        else:
            place = SYSTEM if _only_for_the_system(enforcer, current_rule) else _owner(target) or _scope(creds)
        # As in oslo.policy's own checks, a place that is not there matches nothing.
        return place is not None and inbound.allows(creds.get("user_id"), place, self._operation)

    def _named(self, target: Attributes) -> Target | None:
        value = self._id or _attribute(target, self._key)
        if not value or value is _ABSENT:
            return None
        return Target("project_id" if self._kind == "project" else "domain_id", str(value))


def inbound_of(enforcer: policy.Enforcer) -> Inbound:
    """Returns the middleware's request. Elsewhere, as in an RPC server, it is one with oslo.context's token."""
    if inbound := CURRENT.get():
        return inbound
    current = context.get_current()
    token = current.auth_token if current else None
    return Inbound(settings.load(enforcer.conf).client, subject.of_token(token) if token else None)


_ABSENT = object()


def _attribute(target: Attributes, key: str) -> object:
    """Looks a key up as oslo.policy does. Some services' targets have no get, or work a key out on demand."""
    try:
        return target[key]
    except KeyError:
        return _ABSENT


def _owner(target: Attributes) -> Target | None:
    """Returns the resource's owner. One whose owner is empty is the system's, and never the request's to choose."""
    owner = None
    for key in ("project_id", "tenant_id", "domain_id"):
        if (value := _attribute(target, key)) is _ABSENT:
            continue
        if value:
            return Target("domain_id" if key == "domain_id" else "project_id", str(value))
        owner = SYSTEM
    return owner


def _scope(creds: Attributes) -> Target | None:
    if creds.get("system_scope") == "all":
        return SYSTEM
    if project_id := creds.get("project_id"):
        return Target("project_id", str(project_id))
    domain_id = creds.get("domain_id")
    return Target("domain_id", str(domain_id)) if domain_id else None


def _only_for_the_system(enforcer: policy.Enforcer, rule: str | None) -> bool:
    """Services pass the user's own project as the target of such a rule, and its admin must not gain by that."""
    default = enforcer.registered_rules.get(rule or "")
    return default is not None and default.scope_types == ["system"]
