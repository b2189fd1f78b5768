"""An mTLS server that replies as a sound node cannot be made to."""

import http.client
import json
import socketserver
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

Reply = Callable[[bytes], bytes | None]


class OddNode(socketserver.ThreadingTCPServer):
    """Sends what reply makes of a request's body, and hangs up. For None it says nothing, and stays."""

    daemon_threads = True

    def __init__(self, svid: str, reply: Reply) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{svid}/svid.pem", f"{svid}/svid_key.pem")
        context.load_verify_locations(f"{svid}/svid_bundle.pem")
        context.verify_mode = ssl.CERT_REQUIRED
        # The SPIFFE ID of each request's client.
        self.callers: list[str] = []
        callers = self.callers

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(OSError), context.wrap_socket(self.request, True) as tls, tls.makefile("rb") as stream:
                    if not stream.readline():
                        return
                    body = stream.read(int(http.client.parse_headers(stream)["Content-Length"]))
                    callers.append(dict(tls.getpeercert()["subjectAltName"])["URI"])
                    if (text := reply(body)) is None:
                        stream.read()
                    else:
                        tls.sendall(text)

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()


def framed(status: int, document: object, *headers: str) -> bytes:
    body = json.dumps(document)
    return "\r\n".join([f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", body]).encode()


def refusing(status: int, code: str, *headers: str, retryable: bool = True) -> bytes:
    return framed(status, {"code": code, "retryable": retryable}, *headers)
