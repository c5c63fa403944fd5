# skiff up --profile examples/profile.yaml
# docs/reference/nodes.md explains every setting.
version: 1
extends: realistic
seed: 7

nodes:
- name: general
  count: 6
  size: {cpu: 8, memory: 32Gi}
  reserved: {cpu: 200m, memory: 1Gi}
  zones: [west-a, west-b, west-c]
- name: gpu
  count: 2
  size: {cpu: 16, memory: 64Gi, example.com/gpu: 4}
  devices:
  - {driver: gpu.example.com, count: 4, attributes: {model: large}, capacity: {memory: 80Gi}}
  labels: {accelerator: gpu}
  taints:
  - {key: example.com/gpu, effect: NoSchedule}

pods:
# A load for an autoscaler to spread.
- match: {labels: {app: web}}
  sharedCpu: 900m
  memory: 48Mi
  logs: ["GET / 200", "GET /health 200"]
  logEvery: 1s
- match: {image: "postgres:*"}
  delays: {pull: 8s, ready: 5s-10s}
- match: {image: "*:broken"}
  fault: image-pull
- match: {namespace: flaky}
  fault: crash
  failureRate: 20%
  exitCode: 3
