"""Places where access is granted, and the header in which a request names one."""

import re
from typing import Literal, NamedTuple

MAX_ID_BYTES = 512
_MAX_HEADER_BYTES = 8192


class Target(NamedTuple):
    """A project, a domain or the system, as the one member of the check API's ``target``."""

    key: Literal["project_id", "domain_id", "system"]
    id: str

    def __str__(self) -> str:
        return "system" if self.key == "system" else f"{self.key.removesuffix('_id')}:{self.id}"


SYSTEM = Target("system", "all")

# The grammar of a dictionary, from RFC 8941.
_KEY = r"[a-z*][a-z0-9_.*-]*+"
_STRING = r'"(?:[ !#-\[\]-~]|\\["\\])*+"'
_TOKEN = r"[A-Za-z*][A-Za-z0-9!#$%&'*+.^_`|~:/-]*+"
_OTHER = r"-?[0-9]{1,12}\.[0-9]{1,3}|-?[0-9]{1,15}|:[A-Za-z0-9+/=]*+:|\?[01]"
_BARE = rf"(?:{_STRING}|{_TOKEN}|{_OTHER})"
_PARAMETERS = rf"(?:; *+{_KEY}(?:={_BARE})?)*+"
_LIST = rf"\( *+(?:{_BARE}{_PARAMETERS}(?: ++|(?=\))))*+\)"
_MEMBER = re.compile(
    rf"({_KEY})(?:=(?:({_STRING})|({_TOKEN})|{_OTHER}|{_LIST}))?{_PARAMETERS}[ \t]*+(?:\Z|,[ \t]*+(?!\Z))"
)
_ESCAPE = re.compile(r"\\(.)")


def parse_header(header: str | None) -> Target:
    """Reads OpenStack-Target. Unknown keys and parameters are ignored, and the last of a repeated key counts.

    The ValueError quotes nothing of the header.
    """
    if header is None:
        raise _error("is required")
    if len(header) > _MAX_HEADER_BYTES:
        raise _error(f"is longer than {_MAX_HEADER_BYTES} bytes")
    header, at = header.lstrip(" "), 0
    named: dict[str, str] = {}
    while at < len(header):
        member = _MEMBER.match(header, at)
        if member is None:
            raise _error("is not an RFC 8941 dictionary")
        at, (key, string, token) = member.end(), member.groups("")
        if key in {"project", "domain", "system-scope"}:
            # A number is no id, since 007 and 7 would be one.
            named[key] = token or (_ESCAPE.sub(r"\1", string) if "\\" in string else string)[1:-1]
    if len(named) != 1:
        raise _error("names more than one target" if named else "names no target")
    key, text = named.popitem()
    if key == "system-scope" and text == "all":
        return SYSTEM
    if key != "system-scope" and 0 < len(text) <= MAX_ID_BYTES:
        return Target("project_id" if key == "project" else "domain_id", text)
    raise _error(f"has an unusable {key}")


def _error(fault: str) -> ValueError:
    return ValueError(f'OpenStack-Target {fault}: write one of project="ID", domain="ID" and system-scope="all"')
