"""The [corbel] section of a service's configuration."""

import copy
import re
from typing import Literal, NamedTuple

from oslo_config import cfg

from corbel_oslo.client import Client
from corbel_oslo.connection import Address
from corbel_oslo.exchange import Exchanger
from corbel_oslo.failover import Replicas
from corbel_oslo.svid import Identity

GROUP = "corbel"
OPTS = [
    cfg.ListOpt("replicas", default=[], help="Internal addresses of the nodes to ask, as HOST:PORT."),
    cfg.StrOpt("svid_dir", help='Folder that "corbel svid issue" wrote. A renewal needs no restart.'),
    cfg.FloatOpt(
        "timeout",
        default=1.0,
        min=0.001,
        max=60,
        help="Seconds for one attempt on one node. Keep it above the nodes' --min-version-wait.",
    ),
    cfg.StrOpt(
        "keystone_tokens",
        default="reject",
        choices=[
            ("reject", "They get a 401."),
            ("exchange", "A voter trades each Fernet token for a JWT, once, and the replicas are asked about that."),
            ("accept", "keystonemiddleware validates them, and Corbel cannot be asked about them."),
            ("assert", "keystonemiddleware validates them, and the service vouches for the user to Corbel."),
        ],
        help='What to do with tokens that are not Corbel\'s. "assert" needs asserts_chain in the caller record.',
    ),
    cfg.ListOpt("token_urls", default=[], help='Public URLs of the voters, for "exchange". They are tried in order.'),
    cfg.StrOpt("token_ca_file", help="Certificates to trust for token_urls, in place of the system's."),
    cfg.BoolOpt(
        "require_role",
        default=True,
        help="Turn away a token that shows no role on its OpenStack-Target. Set it to false, which admits tokens "
        "that are restricted to some operations, only once every rule asks Corbel or needs a role.",
    ),
    cfg.ListOpt("public_paths", default=[], help="Exact paths that are served with no token, such as /."),
]

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)):([0-9]{1,5})", re.ASCII)


class Settings(NamedTuple):
    client: Client
    keystone_tokens: Literal["reject", "exchange", "accept", "assert"]
    require_role: bool
    public_paths: frozenset[str]
    exchanger: Exchanger | None


# By id, since a ConfigOpts cannot be hashed. Holding it keeps its id its own.
_loaded: dict[int, tuple[cfg.ConfigOpts, Settings]] = {}


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """Returns the options, for oslo-config-generator."""
    return [(GROUP, copy.deepcopy(OPTS))]


def load(conf: cfg.ConfigOpts) -> Settings:
    """Reads conf once, so that the middleware and the checks share one client. A ValueError says what is wrong."""
    if id(conf) not in _loaded:
        conf.register_opts(OPTS, group=GROUP)
        _loaded.setdefault(id(conf), (conf, _read(conf)))
    return _loaded[id(conf)][1]


def _read(conf: cfg.ConfigOpts) -> Settings:
    section = conf.corbel
    addresses = [_address(text) for text in dict.fromkeys(section.replicas)]
    if not addresses or not section.svid_dir:
        raise ValueError(f"set replicas and svid_dir in the section [{GROUP}]")
    client = Client(Replicas(addresses, Identity(section.svid_dir), section.timeout))
    exchanger = Exchanger(section.token_urls, section.token_ca_file) if section.keystone_tokens == "exchange" else None
    return Settings(client, section.keystone_tokens, section.require_role, frozenset(section.public_paths), exchanger)


def _address(text: str) -> Address:
    parts = _ADDRESS.fullmatch(text)
    if parts is None or not 0 < int(parts[3]) < 1 << 16:
        raise ValueError(f"the replica {text!r} in the section [{GROUP}] is not of the form HOST:PORT")
    return Address(parts[1] or parts[2], int(parts[3]))
