# only: since=1.34
# Fields that came with a gate. Where it is off, both servers must drop them.
apiVersion: v1
kind: Pod
metadata: {name: signals}
spec:
  automountServiceAccountToken: false
  os: {name: linux}
  hostnameOverride: a.example.com
  containers:
  - name: app
    image: app
    lifecycle: {stopSignal: SIGUSR1}
---
# only: since=1.34 ContainerRestartRules
apiVersion: v1
kind: Pod
metadata: {name: rules}
spec:
  automountServiceAccountToken: false
  initContainers:
  - name: init
    image: app
    restartPolicy: OnFailure
    restartPolicyRules: [{action: Restart, exitCodes: {operator: NotIn, values: [0]}}]
  containers:
  - name: app
    image: app
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
---
# only: since=1.35 RestartAllContainersOnContainerExits
apiVersion: v1
kind: Pod
metadata: {name: all-rules}
spec:
  automountServiceAccountToken: false
  initContainers:
  - name: side
    image: app
    restartPolicy: Always
    restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [1]}}]
  containers: [{name: app, image: app}]
---
# only: since=1.34 EnvFiles
apiVersion: v1
kind: Pod
metadata: {name: env-file}
spec:
  automountServiceAccountToken: false
  volumes: [{name: env, emptyDir: {}}]
  containers:
  - name: app
    image: app
    env: [{name: A, valueFrom: {fileKeyRef: {volumeName: env, path: vars, key: A, optional: true}}}]
---
# only: since=1.34 ImageVolume
apiVersion: v1
kind: Pod
metadata: {name: image}
spec:
  automountServiceAccountToken: false
  volumes: [{name: data, image: {reference: "data:1"}}]
  containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data, subPath: a}]}]
---
# only: since=1.34
apiVersion: v1
kind: Pod
metadata: {name: trust}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: app}]
  volumes:
  - name: trust
    projected:
      sources:
      - clusterTrustBundle: {name: bundle, path: one.pem}
      - clusterTrustBundle: {signerName: example.com/signer, labelSelector: {matchLabels: {a: b}}, path: all.pem}
      - podCertificate: {signerName: example.com/signer, keyType: ED25519, maxExpirationSeconds: 3600, credentialBundlePath: both.pem}
      - podCertificate: {signerName: example.com/signer, keyType: RSA3072, keyPath: key.pem, certificateChainPath: chain.pem}
---
# only: since=1.36
apiVersion: v1
kind: Pod
metadata: {name: grouped}
spec:
  automountServiceAccountToken: false
  schedulingGroup: {podGroupName: group}
  containers: [{name: app, image: app}]
---
# only: since=1.35 TaintTolerationComparisonOperators
apiVersion: v1
kind: Pod
metadata: {name: compares}
spec:
  automountServiceAccountToken: false
  tolerations: [{key: level, operator: Gt, value: "5", effect: NoSchedule}]
  containers: [{name: app, image: app}]
---
# only: since=1.34
apiVersion: v1
kind: Pod
metadata: {name: shares, labels: {app: a}}
spec:
  automountServiceAccountToken: false
  resources: {requests: {cpu: "1"}, limits: {cpu: "2", hugepages-2Mi: 4Mi}}
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}
  initContainers: [{name: init, image: app, resources: {requests: {memory: 1Mi}}}]
  containers:
  - {name: app, image: app, resources: {limits: {cpu: "1", memory: 2Mi, hugepages-2Mi: 2Mi}}}
---
# only: since=1.34
apiVersion: batch/v1
kind: Job
metadata: {name: held}
spec:
  suspend: true
  managedBy: example.com/queue
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {zone: a}
      containers: [{name: app, image: app, resources: {limits: {cpu: "1"}}}]
