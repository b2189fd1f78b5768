import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster import ROOT
from corbel_oslo import Refusal, subject
from corbel_oslo.check import CorbelCheck
from corbel_oslo.client import read_decision, read_roles
from corbel_oslo.connection import Reply, _Reader
from corbel_oslo.document import Value, read_object
from corbel_oslo.exchange import _read
from corbel_oslo.target import MAX_ID_BYTES, SYSTEM, Target, parse_header

HEADERS = json.loads((ROOT / "internal/iam/targetheader/testdata/headers.json").read_text())

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def target_in(header: str) -> str:
    try:
        return str(parse_header(header))
    except ValueError:
        return ""


@pytest.mark.parametrize(("header", "target"), [*HEADERS.items(), ("project=" + "x" * (MAX_ID_BYTES + 1), "")])
def test_the_header_reads_as_it_does_in_go(header: str, target: str) -> None:
    assert target_in(header.replace("\n", ",")) == target  # as a WSGI server joins lines


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


printable = st.text(st.characters(min_codepoint=0x20, max_codepoint=0x7E), min_size=1)


@given(printable, printable)
def test_any_id_survives_the_header(project: str, noise: str) -> None:
    header = f"a=({quoted(noise)});b, project={quoted(project)};domain={quoted(noise)}, c={quoted(noise)}"
    assert parse_header(header) == Target("project_id", project)


@given(st.sampled_from(sorted(HEADERS)), st.integers(0, 40), st.text(' \t\n"\\=,;():?-.7aé', max_size=4))
def test_a_damaged_header_gives_a_sound_target_or_an_error(header: str, at: int, damage: str) -> None:
    try:
        target = parse_header(header[:at] + damage + header[at:])
    except ValueError:
        return
    assert target == SYSTEM or (target.id and target.id.isascii() and target.id.isprintable())


@given(st.text() | st.from_regex(r"[\w\"-]{1,4}\.[\w=-]{1,9}\.[\w\"\\-]{1,4}\n?", fullmatch=True), values, values)
def test_a_token_reaches_corbel_as_it_was_presented(junk: str, sub: Value, iss: Value) -> None:
    payload = base64.urlsafe_b64encode(json.dumps({"sub": sub, "iss": iss}).encode()).decode().rstrip("=")
    sound = subject.of_token(f"e30.{payload}.c2ln")
    assert (sound and sound.user_id) == (sub if isinstance(sub, str) else None)
    for token in (junk, f"{junk}.{payload}.c2ln", f"e30.{payload}.{junk}"):
        if who := subject.of_token(token):
            assert json.loads(who.json) == {"credential": token}
            assert payload not in repr(who)


def test_keystones_jws_token_is_not_taken_for_corbels() -> None:
    payload = base64.urlsafe_b64encode(b'{"sub":"milo","openstack_methods":["password"]}').decode().rstrip("=")
    assert subject.of_token(f"e30.{payload}.c2ln") is None


@given(st.binary() | values.map(lambda value: json.dumps(value).encode()), st.sampled_from([b"", b" ", b"x", b"{}"]))
def test_only_one_whole_object_is_read(data: bytes, rest: bytes) -> None:
    if found := read_object(data + rest):
        assert found == json.loads(data + rest)


@given(st.dictionaries(st.sampled_from(["allowed", "via", "reason"]), values), values, values)
def test_only_a_whole_allow_allows(result: dict[str, Value], version: Value, roles: Value) -> None:
    answer = {"results": {"op": {"allowed": True, "via": ["x"]} | result}, "version": version, "lag_ms": 0}
    decision = read_decision(answer, "op")
    if decision and decision.denial is None:
        assert result.get("allowed", True) is True
        assert result.get("via", True)
        assert result.get("reason") is None
        assert version
    assert read_decision(answer, "another") is None
    assert all(isinstance(role, str) for role in read_roles({"roles": roles, "version": version}) or [])


@given(st.text("a:@%()sproject"))
def test_any_check_loads_and_prints_as_it_was_written(match: str) -> None:
    assert str(CorbelCheck("corbel", match)) == f"corbel:{match}"


@given(st.text())
def test_a_refusal_prints_as_one_line(detail: str) -> None:
    assert str(Refusal("bad_request", f"{detail}\n")).isprintable()


@given(st.binary(max_size=20), st.integers(0, 90), st.integers(0, 90), st.binary(max_size=3))
def test_a_reply_is_read_whole_however_it_is_split(body: bytes, split: int, at: int, damage: bytes) -> None:
    sent = b"HTTP/1.1 429 Busy\r\nRetry-After: 7\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    split %= len(sent)
    reader = _Reader()
    assert reader.feed(sent[:split]) is None
    assert reader.feed(sent[split:]) == Reply(429, b"7", body)
    damaged = sent[:at] + damage + sent[at:]
    try:
        reply = reader.feed(damaged)
    except ConnectionError:
        return
    assert reply is None or reply.body in damaged


@given(values | st.sampled_from(["system", "project:web", "domain:a:b", "user:x"]), values)
def test_an_exchange_gives_its_tokens_scope_or_a_refusal(target: Value, life: Value) -> None:
    payload = base64.urlsafe_b64encode(json.dumps({"restrictions": {"targets": [target]}}).encode()).decode()
    try:
        exchanged, _ = _read({"access_token": f"e30.{payload}.c2ln", "expires_in": life})
    except Refusal:
        return
    assert str(exchanged[1]) == target
