# skiff inside another cluster. scripts/deploy makes the Secrets and applies this. See docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: skiff
resources:
- namespace.yaml
- etcd.yaml
- apiserver.yaml
- controller.yaml
- scheduler.yaml
- kubelet.yaml
patches:
- path: confinement.yaml
  target: {group: apps}
