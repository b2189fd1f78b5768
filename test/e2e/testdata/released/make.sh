#!/usr/bin/env bash
# Usage: make.sh COMMIT OUT.zip
#
# Saves what a release stores: a voter's folder, a replica's, a backup and an
# export; and from a release that has tenants, a workspace's key and its run.
# Only the dates of its certificates are changed, so that the file tests
# the same on any day: the SVIDs expire in a minute, and the root in 200 years.
set -euo pipefail
out=$(realpath "$2") work=$(mktemp -d) pids=()
trap 'kill "${pids[@]}" 2>/dev/null || true; rm -rf "$work"' EXIT
git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -x -C "$work"
cd "$work"
sed -i -e 's/NotBefore: .*NotAfter: now.Add(rootTTL),/NotBefore: now.Add(-rootTTL), NotAfter: now.Add(20 * rootTTL),/' \
  -e 's/NotBefore: .*NotAfter: now.Add(min(ttl.*/NotBefore: now.Add(-ttl), NotAfter: now.Add(time.Minute),/' internal/control/ca/ca.go
go build -o bin/ ./cmd/...
PATH=$work/bin:$PATH

# start NAME COMMAND... runs a node until it is ready.
start() {
  "${@:2}" --data "$1" --listen 127.0.0.1:0 --internal-listen 127.0.0.1:0 2>"$1.log" &
  pids+=($!)
  until at=$(address "$1" listen) && curl -sf "http://$at/readyz" >/dev/null; do kill -0 $! && sleep 0.1 || exit 1; done
}
address() { sed -n "s/.*\"$2\":\"\([^\"]*\)\".*/\1/p" "$1.log" | grep -m1 .; }

start voter corbel serve
corbel apply --data voter examples/cloud.yaml
# The issuer's key is Ed25519, from a seed of zeros.
corbel apply --data voter - <<'RECORDS'
{"kind":"issuer","iss":"https://id.example","audience":"openstack-apis","speaks_for":["system"],"jwks":{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"k1","x":"O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"}]}}
{"kind":"service_grant","id":"nightly","user_id":"milo","grantee":"spiffe://corbel.local/service/heat","project_id":"web","role_ids":["reader"]}
{"kind":"grant","actor":"user:rhea","permission":"compute:servers:delete","target":"project:billing","expires_at":"2200-01-01T00:00:00Z"}
{"kind":"revocation","jti":"stolen","expires_at":"2200-01-01T00:00:00Z"}
{"kind":"revocation","user_id":"mara","issued_before":"2020-01-01T00:00:00Z"}
RECORDS
saved=(voter replica backup export.jsonl)
if corbel tenants --help >/dev/null 2>&1; then
  # tenant METHOD PATH [BODY] calls the tenant API, and prints the reply.
  tenant() { curl -sS --fail-with-body -X "$1" -H "Authorization: Bearer $(cat key)" ${3:+-d "$3"} "http://$(address voter listen)$2"; }
  corbel tenants key --data voter studio --json | grep -oE 'ak_\w+' | awk 'length > 40' >key
  tenant PUT /secrets/token '{"value":"kept-secret","harnesses":["site"]}'
  tenant POST /harnesses '{"id":"shout","version":"1.0.0","kind":"builtin","builtin":"uppercase"}'
  tenant POST /datasets '{"id":"words","version":"1.0.0","cases":[{"id":"one","task":"café","expected":"CAFÉ"}]}'
  tenant POST /runs '{"harness":{"id":"shout"},"case":{"task":"naïve","expected":"NAÏVE"}}'
  tenant POST /scorecards '{"harness":{"id":"shout"},"dataset":{"id":"words"}}'
  while { tenant GET /runs && tenant GET /scorecards; } | grep -E '"status": ?"(queued|running)"' >/dev/null; do sleep 0.1; done
  saved+=(key)
fi
corbel svid issue --data voter --out learner spiffe://corbel.local/corbel/storage/learner/old
start replica corbel-dataplane --svid learner --join "$(address voter internal_listen)"
corbel backup --data voter backup
corbel export --data voter >export.jsonl
kill "${pids[@]}"
wait
rm -f "$out" {voter,replica}/clock
python3 -m zipfile -c "$out" "${saved[@]}"
