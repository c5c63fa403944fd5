# What the first process of an enclosure uses to become a node. It sets `work`, its folder, and then sources this.
# shellcheck shell=bash disable=SC2154
source "$(dirname "${BASH_SOURCE[0]}")/steps.sh"
(($$ == 1)) || fail "it must be the first process of new namespaces"
repository=$PWD ip=10.200.0.1 pods=10.244.0.0/24 services=10.96.0.0/16
export repository services
cd "$work" || exit

# Whatever the node writes in the usual places stays in the folder.
isolate_files() {
  local path controllers
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    [[ $controllers ]] || continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
  mkdir -p etc/{upper,work} var/{lib,log} log cni volume
  mount -t overlay -o "lowerdir=/etc,upperdir=$work/etc/upper,workdir=$work/etc/work" overlay /etc
  mount --bind var/lib /var/lib
  mount --bind var/log /var/log
  mount -t tmpfs tmpfs /run
  # The kubelet sets these, and they are the whole machine's.
  for path in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$path" >"sysctl-${path##*/}"
    mount --bind "sysctl-${path##*/}" "/proc/sys/$path"
  done
  mount --make-rshared /
}

# Both ends of the link are inside, so the default route leads nowhere.
isolate_network() {
  hostname node
  rm -f /etc/hosts /etc/resolv.conf
  printf '127.0.0.1 localhost\n%s node\n' $ip >/etc/hosts
  echo "nameserver $ip" >/etc/resolv.conf
  ip link add eth0 type veth peer name dead-end
  ip address add $ip/24 dev eth0
  for link in lo eth0 dead-end; do ip link set $link up; done
  ip route add default via 10.200.0.2
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

start() { "$@" &>>"log/${1##*/}.log" & }

image_architecture() { uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'; }

# start_runtime SANDBOX-IMAGE, which is in images.tar.
start_runtime() {
  cat >containerd.toml <<EOF
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$1"
# Lowering a score takes a capability that a sandboxed root may lack.
restrict_oom_score_adj = true
cni = {bin_dir = "$(dirname "$(command -v host-local)")", conf_dir = "$work/cni"}
EOF
  cat >cni/pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$pods"}]], "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
EOF
  start containerd --config containerd.toml
  within 60 ctr --namespace k8s.io images import images.tar
}

# start_kubelet CLIENT-AUTHORITY FLAG...: Kubernetes' own.
start_kubelet() {
  cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
authentication: {x509: {clientCAFile: $1}}
clusterDNS: [$ip]
clusterDomain: cluster.local
volumePluginDir: /var/lib/volume-plugins
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
EOF
  start kubelet --config kubelet.yaml --node-ip $ip "${@:2}"
}

start_kube_proxy() {
  # The size of the connection table is the whole machine's.
  start kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr $pods --oom-score-adj 0 --conntrack-max-per-core 0
}

start_dns() {
  cat >Corefile <<EOF
cluster.local in-addr.arpa {
  bind $ip
  kubernetes {
    pods insecure
    kubeconfig $KUBECONFIG $(kubectl config current-context)
  }
}
EOF
  start coredns
}

isolate_files
isolate_network
