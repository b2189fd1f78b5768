"""A service as OpenStack builds them: oslo.config, oslo.context and a real oslo.policy enforcer."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import webob
from oslo_config import cfg
from oslo_context.context import RequestContext
from oslo_policy import policy

import corbel_oslo

LIST, DELETE = "compute:servers:list", "compute:servers:delete"
WEB = 'project="web"'


class Service:
    def __init__(self, folder: Path, rules: Mapping[str, str], options: Mapping[str, str]) -> None:
        (folder / "policy.yaml").write_text("".join(f"{json.dumps(k)}: {json.dumps(v)}\n" for k, v in rules.items()))
        self.conf = cfg.ConfigOpts()
        self.conf(["--config-dir", str(folder)], default_config_files=[])
        self.enforcer = policy.Enforcer(self.conf, policy_file="policy.yaml")
        self.wrap = corbel_oslo.filter_factory({}, self.conf, **options)

    def serve(self, app: WSGIApplication, token: str, scope: str | None = WEB, **headers: str) -> webob.Response:
        return request(token, scope, **headers).get_response(self.wrap(app))

    def handle(
        self, handler: Callable[[RequestContext], bool], token: str, scope: str | None = WEB, **headers: str
    ) -> webob.Response:
        return self.serve(application(handler), token, scope, **headers)

    def status(self, rule: str, target: dict[str, object], token: str, scope: str | None = WEB, **headers: str) -> int:
        return self.handle(lambda ctx: self.enforcer.enforce(rule, target, ctx), token, scope, **headers).status_int

    def allows(self, user: str, token: str, rule: str = "list") -> bool:
        """Enforces with no middleware, as an RPC server does."""
        return self.enforcer.enforce(rule, {}, RequestContext(auth_token=token, user_id=user, project_id="web"))


def request(token: str, scope: str | None = WEB, path: str = "/servers", **headers: str) -> webob.Request:
    given = {"X_Auth_Token": token, "OpenStack_Target": scope, **headers}
    return webob.Request.blank(path, headers={name.replace("_", "-"): text for name, text in given.items() if text})


def application(handler: Callable[[RequestContext], bool]) -> WSGIApplication:
    """Answers 200 or 403 as the handler says, and 500 for an exception, as a fault wrapper does."""

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            status = "200 OK" if handler(RequestContext.from_environ(environ)) else "403 Forbidden"
        except corbel_oslo.Refusal as fault:
            start_response("500 Internal Server Error", [])
            return [str(fault).encode()]
        start_response(status, [])
        return [b"served"]

    return app
