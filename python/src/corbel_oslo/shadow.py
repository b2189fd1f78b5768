"""The oslo.policy check ``corbel_shadow:RULE``, which changes no outcome."""

import logging

from oslo_policy import policy

from corbel_oslo.check import Attributes, inbound_of
from corbel_oslo.inbound import CURRENT, describe
from corbel_oslo.refusal import BAD_RULE, NO_SUBJECT, Refusal

LOG = logging.getLogger(__name__)

# Where "corbel operations import --print shadow-policy" puts a rule's new text, and any override of its default.
_PROPOSED, _CURRENT = "corbel_proposed/", "corbel_current/"


class ShadowCheck(policy.Check):
    """Decides as the rule did before, and logs where the rule that asks Corbel would have decided otherwise."""

    def __call__(
        self, target: Attributes, creds: Attributes, enforcer: policy.Enforcer, current_rule: str | None = None
    ) -> bool:
        # An OrCheck calls checks of either signature, and with none it denies.
        old = bool(policy.OrCheck(_old_rule(enforcer, self.match))(target, creds, enforcer, current_rule))
        try:
            self._compare(old, target, creds, enforcer)
        except Refusal as refusal:
            level = logging.DEBUG if refusal.reason == NO_SUBJECT else logging.WARNING
            LOG.log(level, "corbel shadow has no answer rule=%r error=%r", self.match, str(refusal))
        except Exception:
            LOG.exception("corbel shadow failed rule=%r", self.match)
        return old

    def _compare(self, old: bool, target: Attributes, creds: Attributes, enforcer: policy.Enforcer) -> None:
        proposed = enforcer.rules.get(_PROPOSED + self.match)
        if proposed is None:
            raise Refusal(BAD_RULE, f"the policy file has no rule {_PROPOSED}{self.match}")
        inbound = inbound_of(enforcer)
        owed, inbound.version, entered = inbound.refusal, None, CURRENT.set(inbound)
        try:
            new = bool(policy.OrCheck([proposed])(target, creds, enforcer, self.match))
        finally:
            inbound.refusal = owed
            CURRENT.reset(entered)
        LOG.log(
            logging.DEBUG if new == old else logging.WARNING,
            "corbel shadow %s rule=%r subject=%r old=%s corbel=%s version=%s",
            "agrees" if new == old else "disagrees",
            self.match,
            creds.get("user_id"),
            _outcome(old),
            _outcome(new),
            describe(inbound.version),
        )


def _outcome(allowed: bool) -> str:
    return "allowed" if allowed else "denied"


def _old_rule(enforcer: policy.Enforcer, name: str) -> list[policy.Check]:
    """Returns the alternatives that oslo.policy would use if the policy file did not shadow the rule."""
    if override := _override(enforcer, name):
        return [override]
    default = enforcer.registered_rules.get(name)
    if default is None:
        return []
    deprecated = default.deprecated_rule
    if not deprecated:
        return [default.check]
    if (override := _override(enforcer, deprecated.name)) and str(override) != f"rule:{name}":
        return [override]
    return [default.check] if enforcer.conf.oslo_policy.enforce_new_defaults else [default.check, deprecated.check]


def _override(enforcer: policy.Enforcer, name: str) -> policy.Check | None:
    written = enforcer.file_rules.get(_CURRENT + name) or enforcer.file_rules.get(name)
    return None if written is None or isinstance(written.check, ShadowCheck) else written.check
