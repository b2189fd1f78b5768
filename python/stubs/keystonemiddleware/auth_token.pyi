from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from oslo_config import cfg

class AuthProtocol:
    def __init__(self, app: WSGIApplication, conf: dict[str, str | cfg.ConfigOpts]) -> None: ...
    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]: ...
