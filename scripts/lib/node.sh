# Usage: bash scripts/lib/node.sh FOLDER SANDBOX-IMAGE
# The first process of the one-node cluster of scripts/test-deploy. It makes FOLDER/ready, and runs until it is killed.
# shellcheck shell=bash
source "$(dirname "$0")/steps.sh"
(($$ == 1)) || fail "it must be the first process of new namespaces"
work=$1 sandbox=$2 ip=10.200.0.1 pods=10.244.0.0/24 services=10.96.0.0/16
cd "$work"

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

start() { "$@" &>"log/$1.log" & }

start_runtime() {
  cat >containerd.toml <<EOF
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$sandbox"
# Lowering a score takes a capability that a sandboxed root may lack.
restrict_oom_score_adj = true
cni = {bin_dir = "$(dirname "$(command -v host-local)")", conf_dir = "$work/cni"}
EOF
  cat >cni/pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$pods"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
EOF
  start containerd --config containerd.toml
  within 60 ctr --namespace k8s.io images import images.tar
}

start_control_plane() {
  local flags=(--kubernetes-version v1.34.3 --apiserver-advertise-address "$ip" --cert-dir "$pki")
  kubeadm init phase certs all "${flags[@]}" --service-cidr $services &>log/kubeadm.log
  kubeadm init phase kubeconfig all "${flags[@]}" --kubeconfig-dir "$work/kubernetes" &>>log/kubeadm.log
  start etcd --data-dir /var/lib/etcd
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $ip --authorization-mode Node,RBAC \
    --service-cluster-ip-range $services --client-ca-file "$pki/ca.crt" \
    --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/sa.pub" \
    --service-account-signing-key-file "$pki/sa.key"
  within 120 kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig kubernetes/controller-manager.conf --leader-elect=false \
    --use-service-account-credentials --service-account-private-key-file "$pki/sa.key" --root-ca-file "$pki/ca.crt"
  start kube-scheduler --kubeconfig kubernetes/scheduler.conf --leader-elect=false
}

start_node() {
  cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
authentication: {x509: {clientCAFile: $pki/ca.crt}}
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
  cat >Corefile <<EOF
cluster.local {
  bind $ip
  kubernetes {
    kubeconfig $KUBECONFIG $(kubectl config current-context)
  }
}
EOF
  start kubelet --config kubelet.yaml --kubeconfig kubernetes/kubelet.conf --node-ip $ip
  within 120 takes_pods
  # The size of the connection table is the whole machine's.
  start kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr $pods --oom-score-adj 0 --conntrack-max-per-core 0
  start coredns
}

# In place of kind's default StorageClass.
offer_volume() {
  kubectl create -f - <<EOF
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: $work/volume}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}
EOF
}

export KUBECONFIG=$work/kubernetes/super-admin.conf
pki=$work/kubernetes/pki
isolate_files
isolate_network
start_runtime
start_control_plane
start_node
offer_volume
touch ready
wait
