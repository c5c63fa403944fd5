apiVersion: v1
kind: Namespace
metadata: {name: team, generateName: team-, finalizers: [example.com/keep], labels: {kubernetes.io/metadata.name: team}}
spec: {finalizers: [example.com/clean, kubernetes]}
status: {phase: Active}
---
apiVersion: v1
kind: Node
metadata:
  name: dual
  generateName: dual-
  finalizers: [example.com/keep]
  labels: {node-role.kubernetes.io/edge: "", kubernetes.io/role: worker}
  annotations:
    scheduler.alpha.kubernetes.io/taints: '[{"key": "a", "effect": "NoSchedule"}]'
    scheduler.alpha.kubernetes.io/preferAvoidPods: '{}'
spec:
  podCIDR: 10.1.0.0/24
  podCIDRs: [10.1.0.0/24, "fd00:1::/64"]
  externalID: machine
  taints: [{key: example.com/a, effect: NoExecute, timeAdded: "2024-05-01T10:00:00Z"}, {key: b, value: c, effect: PreferNoSchedule}]
status:
  capacity: {cpu: "4", example.com/gadget: "2", hugepages-2Mi: 4Mi}
  allocatable: {cpu: 3500m, pods: "10"}
  phase: Running
  conditions: [{type: Ready, status: "True", reason: Up}]
  addresses: [{type: InternalIP, address: 192.0.2.1}, {type: ExternalIP, address: 198.51.100.1}]
  daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
  nodeInfo: {kubeletVersion: v1.34.0, osImage: Linux, swap: {capacity: 1024}}
  images: [{names: [example.com/a], sizeBytes: 1}]
  volumesAttached: [{name: a, devicePath: /dev/a}]
  runtimeHandlers: [{name: box, features: {recursiveReadOnlyMounts: true, userNamespaces: true}}]
  features: {supplementalGroupsPolicy: true}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: held, generateName: held-, finalizers: [example.com/keep]}
spec: {holderIdentity: one, leaseDurationSeconds: 15, leaseTransitions: 1, acquireTime: "2024-05-01T10:00:00.000000Z"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: low, generateName: low-, finalizers: [example.com/keep]}
value: -5
globalDefault: true
preemptionPolicy: PreemptLowerPriority
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy, generateName: heavy-, finalizers: [example.com/keep]}
handler: heavy
overhead: {podFixed: {memory: 10Mi, hugepages-2Mi: 2Mi, example.com/gadget: "1", ephemeral-storage: 1500u}}
scheduling:
  nodeSelector: {beta.kubernetes.io/os: linux}
  tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 5}, {operator: Exists}]
---
apiVersion: v1
kind: LimitRange
metadata: {name: every-type, generateName: every-, finalizers: [example.com/keep]}
spec:
  limits:
  - {type: Pod, min: {cpu: 100m}, max: {cpu: "2", memory: 1Gi}, maxLimitRequestRatio: {cpu: "4"}}
  - type: Container
    min: {cpu: 1500u}
    max: {cpu: "1", example.com/gadget: "2"}
    default: {cpu: 500m, hugepages-2Mi: 2Mi}
    defaultRequest: {cpu: 200m, hugepages-2Mi: 2Mi, example.com/gadget: "2"}
  - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
  - {type: example.com/image, max: {storage: 1Gi}, default: {storage: 1Mi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: scoped, generateName: scoped-, finalizers: [example.com/keep]}
spec:
  hard: {pods: "5", requests.cpu: 1500u, limits.cpu: "2", requests.example.com/gadget: "1", count/jobs.batch: "3"}
  scopes: [NotTerminating, NotBestEffort]
  scopeSelector:
    matchExpressions:
    - {scopeName: CrossNamespacePodAffinity, operator: Exists}
    - {scopeName: PriorityClass, operator: DoesNotExist}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: volumes}
spec:
  hard: {persistentvolumeclaims: "5", requests.storage: 1Gi}
  scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: NotIn, values: [fast]}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: counts}
spec: {hard: {services.nodeports: "1", hugepages-2Mi: 2Mi, limits.ephemeral-storage: 1Gi}}
