# Usage: bash scripts/lib/host-cluster.sh FOLDER SANDBOX-IMAGE
# The first process of the one-node cluster of scripts/test-deploy. It makes FOLDER/ready, and runs until it is killed.
# shellcheck shell=bash
work=$1
source "$(dirname "$0")/node.sh"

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
start_runtime "$2"
start_control_plane
start_kubelet "$pki/ca.crt" --kubeconfig kubernetes/kubelet.conf
within 120 takes_pods
start_kube_proxy
start_dns
offer_volume
touch ready
wait
