# Starts what both modes of scripts/test-cri need: containerd with its images, and skiff without nodes.
# shellcheck shell=bash
work=$1
source "$(dirname "${BASH_SOURCE[0]}")/node.sh"
export KUBECONFIG=$work/skiff/kubeconfig
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
manifests=$repository/crates/kubelet-stub/tests/pods
real=(--container-runtime-endpoint unix:///run/containerd/containerd.sock --cluster-dns "$ip" --root-dir "$work/pod files")

explain_failure() {
  (($? != 0)) || return 0
  tail -n 8 log/*.log
  kubectl get pods --request-timeout=5s
  kubectl get events --field-selector type=Warning --request-timeout=5s
}
trap explain_failure EXIT

# One image, which also serves as the sandbox's.
pack_images() {
  local applet layer
  "$repository/deploy/rootfs" rootfs busybox etcd
  for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "rootfs/usr/bin/$applet"; done
  install -d -m 1777 rootfs/tmp
  mkdir image
  tar -cf image/layer.tar -C rootfs .
  layer=$(digest image/layer.tar)
  jq -n --arg layer "$layer" --arg architecture "$(image_architecture)" \
    '{$architecture, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
      config: {Env: ["PATH=/usr/bin"], Cmd: ["sleep", "86400"]}}' >image/config.json
  echo '[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["skiff.test/box:1"]}]' >image/manifest.json
  tar -cf images.tar -C image config.json layer.tar manifest.json
}

digest() { echo "sha256:$(sha256sum "$1" | cut -d ' ' -f 1)"; }

# start_up FLAG...
start_up() {
  start "$SKIFF_BINARY" up --data-dir skiff --bind-address $ip "$@"
  up=$!
  within 60 kubectl --request-timeout=5s get serviceaccount default
}

# start_real_kubelet [KUBECONFIG]: by default with the node's own keys.
start_real_kubelet() {
  start "$SKIFF_BINARY" kubelet --kubeconfig "${1:-pki/node-node/kubeconfig}" "${real[@]}" --container-log-max-size 100Ki \
    --tls-cert-file pki/node-node/serving.crt --tls-private-key-file pki/node-node/serving.key --client-ca-file skiff/pki/ca.crt
  kubelet=$!
  within 60 takes_pods
}

# stop SIGNAL PROCESS
stop() {
  kill "-$1" "$2"
  wait "$2" 2>/dev/null || true
}

# field POD JSONPATH
field() { kubectl get pod "$1" -o "jsonpath={$2}"; }

say "starting containerd and skiff"
pack_images
start_up --nodes 0
# For the node's keys, from the cluster's own authority.
mkdir -p pki/authorities && cp skiff/pki/ca.{crt,key} pki/authorities
"$SKIFF_BINARY" pki --dir pki --server https://$ip:6443 --node node=$ip
start_runtime skiff.test/box:1
export manifests up kubelet
