"""The WSGI middleware, which takes keystonemiddleware's place."""

import json
from collections.abc import Callable, Iterable, Mapping
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from oslo_config import cfg

from corbel_oslo import problem, settings, subject
from corbel_oslo.document import read_object
from corbel_oslo.inbound import Inbound
from corbel_oslo.refusal import Refusal
from corbel_oslo.serving import serve
from corbel_oslo.target import parse_header

_MAX_VERSION_BYTES = 4096

# All that a service takes on trust from its authentication middleware.
_IDENTITY = frozenset(
    [
        f"HTTP_X_{whose}{what}_{part}"
        for whose in ("", "SERVICE_")
        for what in ("USER", "USER_DOMAIN", "PROJECT", "PROJECT_DOMAIN", "DOMAIN", "TENANT")
        for part in ("ID", "NAME")
    ]
    + [f"HTTP_X_{whose}{what}" for whose in ("", "SERVICE_") for what in ("ROLES", "IDENTITY_STATUS")]
    + [f"HTTP_X_{what}" for what in ("ROLE", "USER", "TENANT", "IS_ADMIN_PROJECT", "SERVICE_CATALOG")]
    + ["HTTP_OPENSTACK_SYSTEM_SCOPE"]
)
_SCOPE = {"project_id": "HTTP_X_PROJECT_ID", "domain_id": "HTTP_X_DOMAIN_ID", "system": "HTTP_OPENSTACK_SYSTEM_SCOPE"}


class Middleware:
    """Has Corbel verify a request's JWT, and gives the service its user, scope and roles in the usual headers."""

    def __init__(
        self, app: WSGIApplication, conf: cfg.ConfigOpts = cfg.CONF, keystone_options: Mapping[str, str] | None = None
    ) -> None:
        self._app = app
        self._settings = settings.load(conf)
        self._keystone: WSGIApplication | None = None
        if self._settings.keystone_tokens in {"accept", "assert"}:
            from corbel_oslo.keystone import behind_keystonemiddleware  # an optional dependency

            self._keystone = behind_keystonemiddleware(app, conf, self._settings, keystone_options or {})
        elif keystone_options:
            mode = self._settings.keystone_tokens
            raise ValueError(f"with keystone_tokens = {mode}, nothing reads the options {sorted(keystone_options)}")

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        for name in _IDENTITY.intersection(environ):
            del environ[name]
        if (environ.get("PATH_INFO") or "/") in self._settings.public_paths:
            return serve(self._app, Inbound(self._settings.client, None), environ, start_response)
        try:
            inbound = self._admit(environ)
        except Refusal as refusal:
            return problem.report(refusal).send(start_response)
        except problem.Problem as rejection:
            return rejection.send(start_response)
        if inbound:
            return serve(self._app, inbound, environ, start_response)
        if self._keystone:
            return self._keystone(environ, start_response)
        rejected = problem.bad_token("the token is not a JWT") if _token(environ) else problem.no_token()
        return rejected.send(start_response)

    def _admit(self, environ: WSGIEnvironment) -> Inbound | None:
        """Returns None for a request with no JWT."""
        client, exchanger, presented = self._settings.client, self._settings.exchanger, _token(environ)
        exchanged = exchanger.exchange(presented) if exchanger and exchanger.takes(presented) else None
        token = exchanged.jwt if exchanged else presented
        if (who := subject.of_token(token)) is None:
            return None
        if exchanged and exchanged.trustee_id:
            who = subject.Subject(exchanged.trustee_id, who.json)
        try:
            scope = exchanged.scope if exchanged else parse_header(environ.get("HTTP_OPENSTACK_TARGET"))
        except ValueError as error:
            raise problem.bad_request(str(error)) from None
        min_version = _min_version(environ.get("HTTP_X_CORBEL_VERSION")) or (exchanged.version if exchanged else "")
        roles = client.roles(who, scope, min_version)
        if not roles and not client.in_force(token):
            raise problem.bad_token()
        # The header is the user's to choose, and a rule such as project_id:%(project_id)s would believe it.
        if not roles and self._settings.require_role:
            raise problem.no_role()

        environ.pop("HTTP_X_SERVICE_TOKEN", None)  # nobody has validated it
        environ["HTTP_X_IDENTITY_STATUS"] = "Confirmed"
        environ["HTTP_X_AUTH_TOKEN"] = presented  # what the next service takes too
        environ["HTTP_X_USER_ID"] = who.user_id
        environ[_SCOPE[scope.key]] = scope.id
        if exchanged:  # oslo.context takes a missing header for true
            environ["HTTP_X_IS_ADMIN_PROJECT"] = str(exchanged.admin_project)
        # A name that would be read back as another role, or as two, is left out.
        environ["HTTP_X_ROLES"] = ",".join([role for role in roles if "," not in role and role == role.strip()])
        return Inbound(client, who, min_version)


def _token(environ: WSGIEnvironment) -> str:
    token: str = environ.get("HTTP_X_AUTH_TOKEN", "").strip()
    scheme, _, bearer = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        return token
    if token and token != bearer.strip():
        raise problem.bad_token("X-Auth-Token and Authorization hold different tokens")
    return str(bearer.strip())


def _min_version(header: str | None) -> str:
    """Writes the version afresh, so that the user's text is one JSON value and no more."""
    if not header:
        return ""
    version = read_object(header.encode(errors="replace")) if len(header) <= _MAX_VERSION_BYTES else None
    if not version:
        raise problem.bad_request("X-Corbel-Version is not a version that a write or a check returned")
    return json.dumps(version)


def filter_factory(
    global_conf: Mapping[str, str], oslo_config_config: cfg.ConfigOpts = cfg.CONF, **options: str
) -> Callable[[WSGIApplication], Middleware]:
    """Is Paste's way in. An option of [corbel] overrides the service's, and any other is keystonemiddleware's."""
    oslo_config_config.register_opts(settings.OPTS, group=settings.GROUP)
    for opt in settings.OPTS:
        if opt.dest in options:
            oslo_config_config.set_override(opt.dest, options.pop(opt.dest), group=settings.GROUP)
    return lambda app: Middleware(app, oslo_config_config, options)
