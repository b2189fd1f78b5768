"""Enforces Corbel's decisions in an OpenStack service.

The middleware admits a request, and the oslo.policy checks ``corbel:`` and
``corbel_shadow:`` ask about it. Every decision is Corbel's.
"""

from corbel_oslo.middleware import Middleware, filter_factory
from corbel_oslo.refusal import Refusal

__all__ = ["Middleware", "Refusal", "filter_factory"]
