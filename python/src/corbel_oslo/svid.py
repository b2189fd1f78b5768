"""The service's SVID, and who may be at the other end of a connection."""

import logging
import socket
import ssl
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

LOG = logging.getLogger(__name__)

_FILES = ("svid.pem", "svid_key.pem", "svid_bundle.pem")
_NODE_PATHS = ("/corbel/storage/voter/", "/corbel/storage/learner/")


class _Loaded(NamedTuple):
    stamps: list[tuple[int, int]]
    context: ssl.SSLContext
    # As spiffe://NAME.
    trust_domain: str


class Identity:
    """An SVID folder, which is read again whenever it has changed."""

    def __init__(self, folder: str) -> None:
        self._paths = [Path(folder, name) for name in _FILES]
        try:
            self._loaded = self._load()
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot read the SVID in {folder}: {error}") from error

    def secure(self, plain: socket.socket) -> ssl.SSLSocket:
        """Shakes hands, and accepts only a Corbel node: any other server would be handed users' tokens."""
        loaded = self._current()
        secure = loaded.context.wrap_socket(plain)
        names = (secure.getpeercert() or {}).get("subjectAltName", ())
        ids = [str(name[1]) for name in names if name[0] == "URI"]
        if len(ids) != 1 or not ids[0].startswith(tuple(loaded.trust_domain + path for path in _NODE_PATHS)):
            secure.close()
            raise ConnectionError(f"{ids} is not a Corbel node of {loaded.trust_domain}")
        return secure

    def _current(self) -> _Loaded:
        try:
            if self._stamps() != self._loaded.stamps:
                self._loaded = self._load()
        except (OSError, ValueError) as error:
            # Files that are half replaced fail here, and are read again for the next connection.
            LOG.warning("corbel keeps the SVID it has: %s", error)
        return self._loaded

    def _stamps(self) -> list[tuple[int, int]]:
        return [(stat.st_ino, stat.st_ctime_ns) for stat in map(Path.stat, self._paths)]

    def _load(self) -> _Loaded:
        stamps, (certificate, key, bundle) = self._stamps(), self._paths
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # a SPIFFE ID stands in for the host's name
        context.load_verify_locations(bundle)
        context.load_cert_chain(certificate, key, password=b"")  # so that OpenSSL never prompts for one
        return _Loaded(stamps, context, _trust_domain(certificate.read_bytes()))


def _trust_domain(pem: bytes) -> str:
    for extension in x509.load_pem_x509_certificate(pem).extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                if uri.startswith("spiffe://"):
                    return "spiffe://" + uri.split("/")[2]
    raise ValueError("the certificate has no SPIFFE ID")
