#!/bin/sh
# Starts a voter. The first pod founds the cluster only while no SVID has been issued for it, so a
# first pod that loses its volume joins the others, and does not begin a second cluster.
set -eu
trap 'exit 0' TERM
issued=/etc/corbel/svids/$POD

if [ -e "$CORBEL_DATA/svid/svid.pem" ]; then
  exec corbel serve --join "$VOTERS"
elif [ "$POD" = corbel-voter-0 ] && [ ! -e "$issued.svid.pem" ]; then
  exec corbel serve
fi

echo "waiting for a voter to issue this pod's SVID"
until [ -e "$issued.svid.pem" ]; do sleep 1; done
mkdir -p /tmp/svid
for file in svid.pem svid_key.pem svid_bundle.pem; do
  cat "$issued.$file" >"/tmp/svid/$file"
done
exec corbel serve --join "$VOTERS" --svid /tmp/svid
