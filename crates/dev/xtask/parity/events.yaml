apiVersion: v1
kind: Event
metadata: {name: modern, generateName: modern-, finalizers: [example.com/keep]}
involvedObject: {kind: Pod, namespace: elsewhere, name: web, fieldPath: "spec.containers{web}"}
related: {kind: Node, name: worker}
eventTime: "2024-05-01T10:00:00.000000Z"
series: {count: 2, lastObservedTime: "2024-05-01T10:05:00.000000Z"}
reportingComponent: example.com/placer
reportingInstance: placer-1
action: Binding
reason: Placed
message: " placed "
type: Warning
lastTimestamp: "2024-05-01T10:05:00Z"
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: related, generateName: related-, finalizers: [example.com/keep]}
regarding: {kind: Pod, namespace: elsewhere, name: web, resourceVersion: "7"}
related: {kind: Node, name: worker}
eventTime: "2024-05-01T10:00:00.000000Z"
reportingController: placer
reportingInstance: placer-1
action: Binding
reason: Placed
type: Warning
deprecatedSource: {}
