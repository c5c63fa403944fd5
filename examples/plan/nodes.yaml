# skiff plan -f examples/plan/app --profile examples/plan/nodes.yaml
# docs/guides/plan-capacity.md goes through it.
nodes:
- name: general
  count: 6
  size: {cpu: 4, memory: 16Gi}
  reserved: {cpu: 200m, memory: 1Gi}
  zones: [a, b, c]

pods:
# The cores that all of the shop's pods use together, over the day.
- match: {labels: {app: shop}}
  sharedCpu: {"04:00": 3, "09:00": 9, "19:00": 14, "23:00": 4}
- match: {labels: {app: report}}
  delays: {run: 20m}
