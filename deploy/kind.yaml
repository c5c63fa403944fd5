# The host cluster of `make kind-up`.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: skiff
nodes:
- role: control-plane
  extraPortMappings:
  # The inner apiserver's node port.
  - {containerPort: 30443, hostPort: 30443, listenAddress: 127.0.0.1}
