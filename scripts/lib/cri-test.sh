# The first process of scripts/test-cri. The cases run side by side, on the pods of crates/kubelet-stub/tests/pods.
# shellcheck shell=bash
source "$(dirname "$0")/cri-node.sh"

get() { curl --silent --show-error --fail --max-time 5 "$@"; }
ready() { kubectl wait --for=condition=Ready --timeout=90s "pod/$1"; }
inside() { kubectl exec "$1" -- sh -c "$2"; }
waiting_for() { field "$1" '.status.containerStatuses[0].state.waiting.reason'; }
events() { kubectl get events --field-selector "involvedObject.name=$1" -o 'jsonpath={range .items[*]}{.reason}: {.message}{"\n"}{end}'; }

# Plain files are enough of a registry. It wants a password, and takes a file's type from the end of its name.
serve_registry() {
  local kind=application/vnd.oci.image folder=registry/v2/private config
  mkdir -p $folder/{blobs,manifests}
  jq '.config.Cmd = ["echo", "pulled"]' image/config.json >config.json
  config=$(digest config.json)
  cp config.json "$folder/blobs/$config"
  ln image/layer.tar "$folder/blobs/$(digest image/layer.tar)"
  cat >$folder/manifests/1.json <<END
{"schemaVersion": 2, "config": {"mediaType": "$kind.config.v1+json", "digest": "$config", "size": $(wc -c <config.json)},
 "layers": [{"mediaType": "$kind.layer.v1.tar", "digest": "$(digest image/layer.tar)", "size": $(wc -c <image/layer.tar)}]}
END
  cp $folder/manifests/{1.json,"$(digest $folder/manifests/1.json)"}
  printf '%s\n' /v2:reader:secret ".json:$kind.manifest.v1+json" >httpd.conf
  start busybox httpd -f -p 127.0.0.1:5000 -h registry -c "$work/httpd.conf"
}

web_pod() { kubectl get pods -l app=web -o 'jsonpath={.items[0].metadata.name}'; }

case_a_deployment_answers_directly_and_through_kube_proxy() {
  kubectl rollout status --timeout=90s deployment/web
  prints hello get "http://$(field "$(web_pod)" .status.podIP):8080"
  within 30 prints hello get "http://$(kubectl get service web -o 'jsonpath={.spec.clusterIP}')"
  prints hello get http://$ip:18080
  ready tools
  within 30 prints hello inside tools 'timeout 3 wget -qO- http://web'
}

case_port_forward_proxies_and_webhooks_reach_a_pod() {
  kubectl rollout status --timeout=90s deployment/web
  timeout 60 kubectl port-forward service/web 8081:80 &
  within 30 prints hello get http://127.0.0.1:8081
  kill $!
  prints hello kubectl get --raw "/api/v1/namespaces/default/pods/$(web_pod)/proxy/"
  within 10 prints hello kubectl get --raw /api/v1/namespaces/default/services/web:http/proxy/index.html
  says '"app":"web"' kubectl get --raw /api/v1/nodes/node/proxy/pods
  # The pod speaks no TLS, which shows that it was the one to answer.
  says 'corrupt message' kubectl create configmap hooked --dry-run=server
}

case_exec_and_attach_carry_input_output_and_exit_codes() {
  ready tools
  prints TYPED kubectl exec -i tools -- tr a-z A-Z <<<typed
  says $'oops\ncommand terminated with exit code 3' inside tools 'echo oops >&2; exit 3'
  prints 'tools' python-kubernetes "$repository/crates/skiff/tests/python/run_in_pod.py" tools hostname
  says 'cannot get resource "pods/exec"' kubectl get --as nobody --raw /api/v1/namespaces/default/pods/tools/exec
  prints 401 curl --silent --insecure --output /dev/null --write-out '%{http_code}' https://$ip:10250/pods
  ready listener
  prints 'heard this' kubectl attach --quiet -i listener <<<this
  kubectl debug --quiet tools --image skiff.test/box:1 --container look --target main --profile baseline -- ps
  within 30 says 'sleep 86400' kubectl logs tools --container look
}

case_logs_are_followed_through_rotation() {
  ready chatty
  timeout 60 kubectl logs --follow chatty >followed &
  within 30 grep -q waiting followed
  inside chatty 'touch /tmp/go'
  wait $!
  prints "$(echo waiting && seq 9000)" cat followed
  prints 9000 kubectl logs chatty --tail 1
  (($(kubectl logs chatty | wc -l) < 9000))
}

# shellcheck disable=SC2016
case_environment_volumes_and_names_are_as_asked() {
  ready tools
  prints "blue swordfish tools blue-tools 64 $(kubectl get service web -o 'jsonpath={.spec.clusterIP}')" \
    inside tools 'echo $COLOUR $PASSWORD $POD $BOTH $MEMORY $WEB_SERVICE_HOST'
  prints 'argument blue' kubectl logs tools --container main
  prints 'blue swordfish tools from-init blue' inside tools 'echo $(cat /config/colour; echo; cat /config/secret/password
    echo; cat /about/name; echo; cat /scratch/note /one-file)'
  says 'Read-only' inside tools 'touch /config/new'
  says tmpfs inside tools 'grep /config/secret /proc/mounts'
  inside tools 'echo out >/host/written'
  prints out cat /var/lib/shared/written
  says 'system:serviceaccount:default:default' kubectl --kubeconfig /dev/null --server https://$ip:6443 \
    --certificate-authority skiff/pki/ca.crt --token "$(inside tools 'cat /var/run/secrets/kubernetes.io/serviceaccount/token')" auth whoami
  says $'192.0.2.7\talias.test' inside tools 'cat /etc/hosts'
  kubectl patch configmap settings --patch '{"data": {"colour": "red"}}'
  within 90 prints red inside tools 'cat /config/colour'
  within 60 says 'leads outside of the volume' events escaping
}

# shellcheck disable=SC2016
case_security_settings_and_limits_are_applied_or_refused() {
  ready confined
  prints '1000 2000 3000 4000' inside confined 'echo $(id -u) $(id -G)'
  prints '0000000000000000 1 2' inside confined 'echo $(grep -E "^(CapBnd|NoNewPrivs|Seccomp):" /proc/self/status | cut -f 2)'
  says 'Read-only' inside confined 'touch /tmp/file'
  prints 3000 inside confined 'touch /scratch/file && stat -c %g /scratch/file'
  prints '67108864 50000 80' inside confined \
    'echo $(cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us /proc/sys/net/ipv4/ip_unprivileged_port_start)'
  kubectl patch pod confined --subresource resize --patch '{"spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": "700m"}}}]}}'
  within 30 prints 70000 inside confined 'cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us'
  within 60 says 'image will run as root' events root
  within 60 says 'does not support spec.hostUsers' events mapped
  prints Failed field mapped .status.phase
  within 60 prints OOMKilled field hungry '.status.containerStatuses[0].state.terminated.reason'
}

case_probes_of_each_type_pass_and_fail() {
  ready probed
  inside probed 'rm /tmp/ready'
  within 30 says 'Readiness probe failed: HTTP probe failed with statuscode: 404' events probed
  within 30 prints False field probed '.status.conditions[?(@.type=="Ready")].status'
  inside probed 'rm /tmp/alive'
  within 30 says 'Container main failed liveness probe, will be restarted' events probed
  within 30 prints 1 field probed '.status.containerStatuses[?(@.name=="main")].restartCount'
  prints 'first run' kubectl logs probed --container main --previous
  within 60 says 'Readiness probe failed: dial tcp' events deaf
  within 60 says 'Startup probe failed: failed to connect service' events deaf
}

case_restart_policies_hooks_and_grace_periods_hold() {
  within 90 prints 'Failed 7 last words' field failing \
    '.status.phase} {.status.containerStatuses[0].state.terminated.exitCode} {.status.containerStatuses[0].state.terminated.message'
  within 90 prints 'Succeeded 1' field retried '.status.phase} {.status.containerStatuses[0].restartCount'
  within 90 prints 'CrashLoopBackOff StartError' field misspelt \
    '.status.containerStatuses[0].state.waiting.reason} {.status.containerStatuses[0].lastState.terminated.reason'
  ready leaving
  kubectl delete --timeout=60s pod leaving
  prints $'postStart\npreStop\nTERM' cat /var/lib/shared/leaving
}

case_pull_policies_and_secrets_hold() {
  within 60 prints ErrImageNeverPull waiting_for absent
  within 90 prints pulled kubectl logs member
  # The image is on the node by now, but Always asks the registry.
  kubectl run stranger --image 127.0.0.1:5000/private:1.json --image-pull-policy Always
  within 60 says '401 Unauthorized' events stranger
}

case_mounts_propagate_between_containers() {
  ready mounter
  prints precious kubectl exec mounter --container reader -- cat /scratch/mounted/file
}

case_a_command_without_a_kubeconfig_finds_the_cluster_of_its_pod() {
  # The enclosure has a /run of its own.
  local account=/run/secrets/kubernetes.io/serviceaccount
  kubectl create serviceaccount viewer
  kubectl create clusterrolebinding viewer --clusterrole view --serviceaccount default:viewer
  mkdir -p $account
  kubectl create token viewer >$account/token
  cp skiff/pki/ca.crt $account
  says 'configmap/settings: cannot tell' env KUBECONFIG= HOME="$work" KUBERNETES_SERVICE_HOST=$ip KUBERNETES_SERVICE_PORT=6443 \
    "$SKIFF_BINARY" why configmap/settings
}

run_cases() {
  local name failed=0
  local -A running
  for name in $(compgen -A function case_); do
    "$name" &>"log/$name.out" &
    running[$name]=$!
  done
  for name in "${!running[@]}"; do
    if wait "${running[$name]}"; then say "ok: ${name#case_}"; else say "FAILED: ${name#case_}" && cat "log/$name.out" && failed=1; fi
  done
  return $failed
}

containers_of() { ctr --namespace k8s.io containers list --quiet "labels.\"io.kubernetes.pod.name\"==$1" | sort; }

leftovers() {
  ctr --namespace k8s.io containers list --quiet
  find "pod files/pods" -mindepth 1 -maxdepth 1
  grep -e 'pod\\040files' -e /run/skiff /proc/mounts
  find /run/skiff/mounts -mindepth 2
  find /var/lib/cni/networks -name '10.*'
  find /sys/fs/cgroup/memory/skiffpods -mindepth 1 -type d
}

say "a real node refuses the identity of the simulating kubelet"
# shellcheck disable=SC2016
says '`skiff pki --node node` makes one' timeout 60 "$SKIFF_BINARY" kubelet --kubeconfig pki/kubelet/kubeconfig "${real[@]}"

mkdir -p /var/lib/users/folder
echo precious >/var/lib/users/folder/file
serve_registry
start_real_kubelet
start_kube_proxy
start_dns
kubectl create secret docker-registry login --docker-server 127.0.0.1:5000 --docker-username reader --docker-password secret
kubectl apply -f "$manifests/tested.yaml" >/dev/null
run_cases

say "after kill -9, \`skiff up\` adopts the kubelet's containers, and removes those of a pod that was deleted meanwhile"
before=$(containers_of tools)
stop KILL "$kubelet"
kubectl delete pod confined --force &>/dev/null
[[ $before && $(containers_of confined) ]] || fail "the containers ended with their kubelet"
stop TERM "$up"
start_up "${real[@]}"
within 60 prints '' containers_of confined
within 60 prints from-init inside tools 'cat /scratch/note'
prints "$before" containers_of tools
prints 0 field tools '.status.containerStatuses[0].restartCount'
within 60 says tools kubectl top pod tools

say "deleted pods leave nothing behind"
for trace in files/pods/ 040files networks/pods/10. skiffpods/; do says $trace leftovers; done
kubectl delete deployments,pods --all --timeout=90s >/dev/null
within 30 prints '' leftovers
prints out cat /var/lib/shared/written
prints precious cat /var/lib/users/folder/file

say "with an administrator's kubeconfig, a real node still acts as the node"
stop TERM "$up"
start_up --nodes 0
start_real_kubelet "$KUBECONFIG"
kubectl apply -f "$manifests/tested.yaml" --selector uses=users-files >/dev/null
ready mounter
says '"user": "system:node:node"' "$SKIFF_BINARY" trace pod/mounter -o json

say "after kill -9, removing the kubelet's folder leaves users' files alone"
stop KILL "$kubelet"
prints '' grep -rlx precious "pod files" --exclude-dir logs
# Where skiff 0.1.0 mounted a subPath.
earlier="pod files/pods/$(field mounter .metadata.uid)/sub-paths/main.0"
mkdir -p "$earlier" && mount --bind /var/lib/users/folder "$earlier"
start_real_kubelet
within 60 test ! -e "$earlier"
stop KILL "$kubelet"
# It cannot remove the mount points of the pod's tmpfs.
rm -rf "pod files" 2>/dev/null || true
prints precious cat /var/lib/users/folder/file

say "so does \`skiff run\` when it removes its own"
# shellcheck disable=SC2016
TMPDIR=$work "$SKIFF_BINARY" run -- sh -c 'mkdir "$KUBECACHEDIR" && mount --bind /var/lib/users "$KUBECACHEDIR"'
prints precious cat /var/lib/users/folder/file
prints cache ls skiff-run-*
say passed
