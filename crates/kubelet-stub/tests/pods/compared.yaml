# The pods of `scripts/test-cri compare`. The annotation has a simulated node do what the command does on a real one.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: healthy}
  spec:
    terminationGracePeriodSeconds: 1
    containers:
    - {name: main, image: "skiff.test/box:1", command: [sh, -c, echo up; sleep 86400], resources: {requests: {cpu: 10m}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: crashing, annotations: {skiff/simulate: crash}}
  spec:
    containers:
    - {name: main, image: "skiff.test/box:1", command: ["false"]}
- apiVersion: v1
  kind: Pod
  metadata: {name: secretless}
  spec:
    containers:
    - {name: main, image: "skiff.test/box:1", envFrom: [{secretRef: {name: missing}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: initialized}
  spec:
    terminationGracePeriodSeconds: 1
    initContainers:
    - {name: first, image: "skiff.test/box:1", command: ["true"]}
    containers:
    - {name: main, image: "skiff.test/box:1"}
