#!/bin/sh
# Runs beside each voter. At its start and then daily, it issues an SVID for each of $VOTERS and one that
# the replicas share, and stores them in their Secrets. So they never expire, and follow a rotation of the CA.
set -eu
trap 'exit 0' TERM
account=/var/run/secrets/kubernetes.io/serviceaccount
domain=spiffe://${CORBEL_TRUST_DOMAIN:-corbel.local}

# issue PATH PREFIX adds an SVID's files to $data, under keys that start with PREFIX.
issue() {
  corbel svid issue --out /tmp/issued "$domain/corbel/storage/$1"
  for file in svid.pem svid_key.pem svid_bundle.pem; do
    data="${data:+$data,}\"$2$file\":\"$(base64 -w0 "/tmp/issued/$file")\""
  done
}

# store SECRET writes $data there. Neither it nor the token is on a command line.
store() {
  printf 'Authorization: Bearer %s' "$(cat $account/token)" >/tmp/header
  printf '{"data":{%s}}' "$data" |
    curl --fail --silent --show-error --max-time 30 --output /dev/null --cacert $account/ca.crt --header @/tmp/header \
      --request PATCH --header 'Content-Type: application/merge-patch+json' --data-binary @- \
      "https://kubernetes.default.svc:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/$(cat $account/namespace)/secrets/$1"
  data=
}

round() {
  nodes=$(corbel cluster status)
  data=
  for address in $(echo "$VOTERS" | tr , ' '); do
    # A voter is named after its pod, except the founder, which named itself.
    name=$(echo "$nodes" | awk -v address="$address" '$3 == address { print $1; exit }')
    issue "voter/${name:-${address%%.*}}" "${address%%.*}."
  done
  store corbel-voter-svids
  issue learner/replica ""
  store corbel-replica-svid
}

while :; do
  # In the background, where a failure ends the round and a signal is still heard.
  round &
  if wait $!; then sleep 86400 & else sleep 2 & fi
  wait $!
done
