apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: configured}
spec: {config: [{opaque: {driver: example.com, parameters: {a: [b]}}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: choices}
spec:
  devices:
    requests:
    - name: gpu
      firstAvailable:
      - {name: big, deviceClassName: a, allocationMode: All, tolerations: [{key: a, effect: NoSchedule}]}
      - {name: small, deviceClassName: b, count: 2}
    - {name: nic, exactly: {deviceClassName: c}}
    constraints: [{requests: [gpu/big, nic], matchAttribute: example.com/numa, distinctAttribute: example.com/port}]
    config: [{requests: [gpu], opaque: {driver: example.com, parameters: {a: b}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: annotated}
spec:
  metadata: {annotations: {example.com/a: b}}
  spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, allocationMode: All, tolerations: [{operator: Exists}]}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: selected}
spec:
  driver: example.com
  pool: {name: rack/one, generation: 2, resourceSliceCount: 2}
  nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [one]}]}]}
  devices:
  - name: a
    attributes: {example.com/index: {int: 1}, shared: {bool: true}}
    capacity: {memory: {value: 1Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: everywhere}
spec: {driver: example.com, pool: {name: all, resourceSliceCount: 1}, allNodes: true}
