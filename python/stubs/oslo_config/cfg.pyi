from collections.abc import Iterable
from typing import Literal

class Opt:
    dest: str

class BoolOpt(Opt):
    def __init__(self, name: str, *, default: bool, help: str) -> None: ...

class FloatOpt(Opt):
    def __init__(self, name: str, *, default: float, min: float, max: float, help: str) -> None: ...

class ListOpt(Opt):
    def __init__(self, name: str, *, default: list[str], help: str) -> None: ...

class StrOpt(Opt):
    def __init__(self, name: str, *, default: str = ..., choices: list[tuple[str, str]] = ..., help: str) -> None: ...

class _Corbel:
    replicas: list[str]
    svid_dir: str | None
    timeout: float
    keystone_tokens: Literal["reject", "exchange", "accept", "assert"]
    require_role: bool
    token_urls: list[str]
    token_ca_file: str | None
    public_paths: list[str]

class _OsloPolicy:
    enforce_new_defaults: bool

class ConfigOpts:
    corbel: _Corbel
    oslo_policy: _OsloPolicy
    def register_opts(self, opts: Iterable[Opt], group: str) -> None: ...
    def set_override(self, name: str, override: str, group: str) -> None: ...

CONF: ConfigOpts
