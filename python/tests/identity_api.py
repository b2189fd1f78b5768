"""As much of Keystone's API as keystonemiddleware needs to validate a token."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from keystoneauth1 import fixture


def scoped_token(user: str, project: str, *roles: str) -> fixture.V3Token:
    token = fixture.V3Token(user_id=user, project_id=project)
    for role in roles:
        token.add_role(name=role, id=role)
    return token


@contextmanager
def serving(tokens: Mapping[str, fixture.V3Token]) -> Iterator[dict[str, str]]:
    """Gives keystonemiddleware's options."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            document = {"version": fixture.V3Discovery(url)}
            if "/auth/tokens" in self.path:
                document = tokens.get(self.headers["X-Subject-Token"], {})
            body = json.dumps(document).encode()
            self.send_response(200 if document else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/v3"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {
                "auth_type": "admin_token",
                "endpoint": url,
                "token": "service",
                "www_authenticate_uri": url,
                "service_token_roles_required": "true",
            }
        finally:
            server.shutdown()
