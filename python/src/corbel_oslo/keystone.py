"""Keystone's own tokens, which keystonemiddleware validates."""

from collections.abc import Iterable, Mapping
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from keystoneauth1 import access
from keystonemiddleware import auth_token
from oslo_config import cfg

from corbel_oslo import subject
from corbel_oslo.inbound import Inbound
from corbel_oslo.serving import serve
from corbel_oslo.settings import Settings


def behind_keystonemiddleware(
    app: WSGIApplication, conf: cfg.ConfigOpts, settings: Settings, options: Mapping[str, str]
) -> WSGIApplication:
    def validated(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        vouch = settings.keystone_tokens == "assert" and environ.get("HTTP_X_IDENTITY_STATUS") == "Confirmed"
        who = _subject(access.create(body=environ["keystone.token_info"])) if vouch else None
        return serve(app, Inbound(settings.client, who), environ, start_response)

    return auth_token.AuthProtocol(validated, {**options, "oslo_config_config": conf})


def _subject(token: access.AccessInfoV3) -> subject.Subject | None:
    """Keeps a delegation's bounds. Named by its user alone, it would have all that user's authority."""
    if not (token.trust_scoped or token.oauth_access_token_id or token.application_credential_id):
        return subject.asserted(token.user_id)
    if not token.project_id:
        return None
    # A trust's roles are the trustor's, whether or not it is impersonated.
    lender = token.trustor_user_id if token.trust_scoped else token.user_id
    return subject.asserted_delegation(token.user_id, lender, token.project_id, token.role_ids)
