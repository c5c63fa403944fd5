# The first process of `scripts/test-cri compare`: runs the same pods under three kubelets in turn.
# shellcheck shell=bash
source "$(dirname "$0")/cri-node.sh"

# What is left once names, addresses, ids and times that differ from run to run are masked.
# shellcheck disable=SC2016
masked='walk(if type == "string" then
  gsub("\\d{4}-\\d\\d-\\d\\dT[\\d:]+Z"; "TIME") | gsub("\\d+(\\.\\d+){3}"; "ADDRESS") | gsub("^\\w+://\\w+$"; "ID") |
  gsub("\\([0-9a-f-]{36}\\)"; "(UID)") | gsub("kube-api-access-\\w+"; "kube-api-access") | gsub("back-off \\d+s"; "back-off TIME")
  else . end)'

has_settled() {
  prints True field healthy '.status.conditions[?(@.type=="Ready")].status' &&
    prints True field initialized '.status.conditions[?(@.type=="Ready")].status' &&
    prints CreateContainerConfigError field secretless '.status.containerStatuses[0].state.waiting.reason' &&
    kubectl get pods -o json >pods.json &&
    jq -e '.items[].status.containerStatuses[0] | select(.state.waiting.reason == "CrashLoopBackOff" and .restartCount == 2)' pods.json
}

# record NAME: writes one line for each field of each pod's status, and one for each of its Events.
record() {
  say "running the pods under $1"
  within 120 takes_pods
  kubectl apply -f "$manifests/compared.yaml" >/dev/null
  within 120 has_settled
  {
    jq -r '.items[] | .metadata.name as $pod | .status | .conditions |= INDEX(.type) | '"$masked"' | tostream |
      select(length == 2) | "\($pod) \(.[0] | join(".")) = \(.[1] | tojson)"' pods.json
    kubectl get events -o json | jq -r '.items[] | select(.source.component == "kubelet" and .involvedObject.kind == "Pod") |
      '"$masked"' | "\(.involvedObject.name) Event \(.type) \(.reason) \(.involvedObject.fieldPath): \(.message)"'
  } | sort -u >"$1"
  [[ $1 != kubernetes ]] || reach_healthy
  kubectl delete -f "$manifests/compared.yaml" >/dev/null
  stop TERM "$kubelet"
  kubectl delete nodes,events --all >/dev/null
}

reach_healthy() {
  say "logs and exec reach Kubernetes' kubelet through skiff"
  prints up kubectl logs healthy
  prints healthy kubectl exec healthy -- hostname
}

start "$SKIFF_BINARY" kubelet --kubeconfig "$KUBECONFIG" --nodes 1 --node-prefix simulated
kubelet=$!
record simulated
start_real_kubelet
record real
start_kubelet "$work/skiff/pki/ca.crt" --kubeconfig "$KUBECONFIG" \
  --tls-cert-file pki/node-node/serving.crt --tls-private-key-file pki/node-node/serving.key
kubelet=$!
record kubernetes

# The annotation is for the simulation, whose images have made-up digests.
say "comparing $(wc -l <kubernetes) lines"
diff kubernetes <(grep -v InvalidSimulation real) || fail "Kubernetes' kubelet (<) and real containers (>) differ"
diff <(grep -v imageID kubernetes) <(grep -v imageID simulated) || fail "Kubernetes' kubelet (<) and the simulation (>) differ"
say "they agree"
