# The part of scripts/test-compose that breaks the highly available variant, one piece at a time.
# shellcheck shell=bash

# Creates ConfigMaps until the file `stop` appears, and notes each one that the cluster acknowledges.
keep_writing() {
  local field number code
  for field in certificate-authority client-certificate client-key; do
    sed -n "s/ *$field-data: //p" "$KUBECONFIG" | base64 --decode >"$field"
  done
  for ((number = 0; number < 5000; number++)); do
    [[ ! -e stop ]] || return 0
    code=$(curl --silent --max-time 3 --noproxy '*' --output /dev/null --write-out '%{http_code}' \
      --cacert certificate-authority --cert client-certificate --key client-key \
      --header 'Content-Type: application/json' --data "{\"metadata\": {\"name\": \"write-$number\"}}" \
      "https://127.0.0.1:$SKIFF_PORT/api/v1/namespaces/default/configmaps") || true
    if [[ $code == 201 ]]; then echo "configmap/write-$number" >>acknowledged; else echo "$code" >>refused; fi
    sleep 0.1
  done
}

acknowledged_more_than() { (($(wc -l <acknowledged) > $1)); }

# The container that holds a Lease. Its host name is its id.
leader() { kubectl -n kube-system get lease "$1" -o 'jsonpath={.spec.holderIdentity}' | cut -d_ -f1; }

etcd_leader() {
  local member
  for member in $(copies etcd-1) $(copies etcd-2) $(copies etcd-3); do
    [[ $(docker exec "$member" etcdctl endpoint status | cut -d, -f5) != ' true' ]] || echo "$member"
  done
}

is_healthy() { prints healthy docker inspect --format '{{.State.Health.Status}}' "$1"; }

# survives WHAT COMMAND...: breaks something during a rollout. That must finish, and writes go on, while it stays broken.
survives() {
  say "$1"
  within 30 kubectl set env deployment/web "FAULT=$1"
  within 60 held_pods
  "${@:2}" >/dev/null
  local written
  written=$(wc -l <acknowledged)
  within 90 finish_rollout
  within 30 acknowledged_more_than $((written + 3))
}

# The pods that wait at their readiness gate. Fails if there are none.
held_pods() { kubectl --request-timeout=3s get pods --no-headers -o wide | awk '$NF == "0/1" {print $1}' | grep .; }

# Opens the gate of each new pod, and tells whether the rollout is over.
finish_rollout() {
  local pod open='{"status": {"conditions": [{"type": "test/open", "status": "True"}]}}'
  for pod in $(held_pods); do
    kubectl --request-timeout=3s patch pod "$pod" --subresource=status --patch "$open"
  done
  [[ $(kubectl --request-timeout=3s rollout status --watch=false deployment/web) == *successfully* ]]
}

test_ha() {
  export COMPOSE_FILE=docker-compose.ha.yml
  say "starting the highly available cluster"
  COMPOSE_PROFILES=prometheus make --silent compose-up
  roll_out_example
  within 60 prints 7 scraped
  # No rollout can now finish before `survives` has broken something.
  kubectl patch deployment web --patch '{"spec": {"template": {"spec": {"readinessGates": [{"conditionType": "test/open"}]}}}}'
  within 60 finish_rollout
  touch acknowledged refused
  keep_writing &
  local writer=$! victim first second lease storage=${COMPOSE_PROJECT_NAME}_storage

  victim=$(etcd_leader)
  survives "etcd's leader is killed" docker kill "$victim"
  docker start "$victim" >/dev/null

  { read -r first && read -r second; } < <(copies apiserver)
  survives "an apiserver is killed" docker kill "$first"
  docker start "$first" >/dev/null
  within 60 is_healthy "$first"
  # Every client has moved to this one.
  survives "the other is cut off from etcd" docker network disconnect "$storage" "$second"
  docker network connect "$storage" "$second"

  for lease in kube-controller-manager kube-scheduler; do
    victim=$(leader $lease)
    survives "the leader of $lease is killed" docker kill "$victim"
    [[ $(leader $lease) != "$victim" ]] || fail "the rollout finished without a new leader"
    docker start "$victim" >/dev/null
  done

  touch stop
  wait $writer
  say "each apiserver has all $(wc -l <acknowledged) acknowledged writes; $(wc -l <refused) others got no success"
  for victim in "$first" "$second"; do
    within 60 is_healthy "$victim"
    kubectl --server "https://$(address "$victim" default):6443" --tls-server-name apiserver get configmaps -o name | sort >stored
    prints '' comm -23 <(sort acknowledged) stored
  done
}
