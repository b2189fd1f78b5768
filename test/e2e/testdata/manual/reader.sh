# What a reader of the manual has, and does between its commands. It runs as root, with a network
# and mounts of its own, in an empty folder.
set -euo pipefail

# The commands write under /etc and /var/lib, and none of that reaches the machine.
mount -t tmpfs tmpfs /var/lib
mkdir /var/lib/{upper,work,machine}
mount -t overlay overlay -o lowerdir=/etc,upperdir=/var/lib/upper,workdir=/var/lib/work /etc
mkdir -p /etc/nova safe
cat >/etc/hosts <<END
127.0.0.1 localhost v1.example primary standby HOST keystone.example
127.0.0.2 v2.example
127.0.0.3 v3.example
127.0.0.5 eu2.example
END

cp -r "$CHECKOUT"/{examples,deploy} .
cat >nova.yaml <<'END'
# GET  /servers
#"os_compute_api:servers:index": "role:reader and project_id:%(project_id)s"
END
export CURL_HOME=$PWD
printf '%s\n' fail-with-body silent show-error 'noproxy "*"' >.curlrc

# on_machine N gives the commands that follow the address 127.0.0.N, and that machine's /var/lib/corbel.
on_machine() {
  address=127.0.0.$1
  mkdir -p "/var/lib/machine/$1"
  machine=/var/lib/machine/$1/corbel
}
on_machine 1

corbel() { command corbel "${@/#\/var\/lib\/corbel/$machine}"; }
cp() { command cp "${@/#\/var\/lib\/corbel/$machine}"; }
rm() { command rm "${@/#\/var\/lib\/corbel/$machine}"; }

declare -A servers
stop_server() {
  kill "${servers[$1]}"
  wait "${servers[$1]}" || [[ $1 == go@* ]] # the example service just dies
  unset "servers[$1]"
}
stop_servers() { for name in "${!servers[@]}"; do stop_server "$name"; done; }

# start_server COMMAND... runs it in place of the last of its name on this machine, and waits until it is ready.
start_server() {
  local name=$1@$address probe=(--fail "http://$address:8470/readyz")
  case $1 in
  prometheus) probe=(--fail http://127.0.0.1:9090/-/ready) ;;
  go)
    go build -C "$CHECKOUT" -o "$PWD/program" "$3"
    set -- ./program "${@:4}"
    probe=(http://127.0.0.1:8774)
    ;;
  esac
  if [ -n "${servers[$name]:-}" ]; then stop_server "$name"; fi
  set -- "${@/#\/var\/lib\/corbel/$machine}"
  CORBEL_LISTEN=$address:8470 env "${@/#0.0.0.0/$address}" &
  servers[$name]=$!
  until curl --disable --silent --noproxy '*' --output /dev/null "${probe[@]}"; do
    kill -0 "${servers[$name]}"
    sleep 0.05
  done
}

exits_with() {
  local status=0
  "${@:2}" || status=$?
  [ "$status" = "$1" ]
}

# first_block LANGUAGE PAGE
first_block() { sed -n "/^\`\`\`$1/,/^\`\`\`\$/{/^\`\`\`\$/q;/^\`/!p}" "$CHECKOUT/docs/$2"; }

milo_is_denied() {
  curl --cacert nova/svid_bundle.pem --cert nova/svid.pem --key nova/svid_key.pem https://127.0.0.1:8471/v4/authz/check --output /dev/null \
    -d '{"subject":{"credential":"'"$(corbel token --data data milo)"'"},"target":{"project_id":"web"},"operations":["compute:quotas:update"]}'
}

start_keystones_database() {
  local as_nobody=(env -C / setpriv --reuid 65534 --regid 65534 --clear-groups)
  install -d -o 65534 /var/lib/postgres
  "${as_nobody[@]}" initdb --pgdata /var/lib/postgres --username postgres --auth trust --encoding UTF8 --no-locale --no-sync
  "${as_nobody[@]}" pg_ctl start --pgdata /var/lib/postgres --log /var/lib/postgres/log --options "-F -h 127.0.0.1 -k ''"
  {
    echo 'CREATE ROLE "USER" LOGIN IN ROLE pg_read_all_data; CREATE DATABASE keystone; \connect keystone'
    cat "$CHECKOUT/test/e2e/testdata/keystone/tables.sql"
    first_block sql keystone.md
  } | psql --quiet --set ON_ERROR_STOP=1 --host 127.0.0.1 --username postgres
}

only_keystones_api_is_away() { [ "$(corbel doctor --data data | grep ^failed)" = "failed   --keystone-url answers" ]; }
