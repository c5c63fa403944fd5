# Objects that are accepted with advice.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dated.example}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata:
      labels: {app: a}
      annotations:
        scheduler.alpha.kubernetes.io/critical-pod: ""
        seccomp.security.alpha.kubernetes.io/pod: runtime/default
        container.seccomp.security.alpha.kubernetes.io/a: unconfined
        container.apparmor.security.beta.kubernetes.io/a: unconfined
    spec:
      nodeSelector: {beta.kubernetes.io/arch: amd64, node-role.kubernetes.io/master: ""}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: beta.kubernetes.io/os, operator: Exists}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: a, operator: In, values: ["not a label!"]}]}}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: a}}]
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: failure-domain.beta.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
      hostAliases: [{ip: 192.0.2.1, hostnames: [a]}, {ip: 192.0.2.1, hostnames: [b]}]
      imagePullSecrets: [{name: a}, {name: a}]
      terminationGracePeriodSeconds: -1
      containers:
      - name: a
        image: a
        env: [{name: A, value: a}, {name: A, value: b}, {name: B, value: a}, {name: B, value: $(B)b}]
        ports: [{name: web, containerPort: 80}, {containerPort: 80}]
        resources: {limits: {memory: 100m, ephemeral-storage: 1500m}}
      - {name: b, image: a, ports: [{name: web, containerPort: 80, hostPort: 80}]}
      volumes:
      - {name: a, gitRepo: {repository: a}}
      - {name: b, configMap: {name: a, items: [{key: a, path: a}, {key: b, path: a/b}]}}
      - name: c
        projected: {sources: [{}, {secret: {name: a, items: [{key: a, path: a}]}}, {downwardAPI: {items: [{path: a/b, fieldRef: {fieldPath: metadata.name}}]}}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: armoured.example
  annotations:
    container.apparmor.security.beta.kubernetes.io/a: unconfined
    container.apparmor.security.beta.kubernetes.io/b: runtime/default
spec:
  containers:
  - {name: a, image: a, securityContext: {appArmorProfile: {type: Unconfined}}}
  - {name: b, image: a}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: dated.example}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: 200000
      parallelism: 20000
      template:
        spec: {restartPolicy: Never, nodeSelector: {beta.kubernetes.io/os: linux}, containers: [{name: a, image: a}]}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: dated
  annotations: {volume.beta.kubernetes.io/storage-class: a, volume.beta.kubernetes.io/mount-options: ro}
spec: {capacity: {storage: 1500m}, accessModes: [ReadWriteOnce], quobyte: {registry: "a:1", volume: a}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: dated, annotations: {volume.beta.kubernetes.io/storage-class: a}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1500m}, limits: {storage: 2500m}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: dated}
provisioner: example.com/a
allowedTopologies: [{matchLabelExpressions: [{key: failure-domain.beta.kubernetes.io/zone, values: [a]}]}]
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: dated}
storageClassName: a
nodeTopology: {matchLabels: {beta.kubernetes.io/os: a}, matchExpressions: [{key: beta.kubernetes.io/arch, operator: Exists}]}
---
apiVersion: v1
kind: Service
metadata: {name: dated, annotations: {service.kubernetes.io/topology-aware-hints: auto, service.kubernetes.io/topology-mode: auto}}
spec: {type: ExternalName, externalName: a.example.com, externalIPs: [192.0.2.1], trafficDistribution: PreferClose}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: dated, annotations: {kubernetes.io/ingress.class: a}}
spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}
---
# only: !StrictIPCIDRValidation
apiVersion: v1
kind: Service
metadata: {name: ambiguous}
spec: {type: ExternalName, externalName: a.example.com, externalIPs: [192.0.2.01]}
---
# only: !StrictIPCIDRValidation
apiVersion: v1
kind: Pod
metadata: {name: ambiguous}
spec:
  hostAliases: [{ip: 192.0.2.01, hostnames: [a]}]
  dnsConfig: {nameservers: ["::ffff:192.0.2.1"]}
  containers: [{name: a, image: a}]
---
# only: !StrictIPCIDRValidation
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dated}
spec: {ingress: [{from: [{ipBlock: {cidr: 192.0.2.1/24, except: [192.0.2.01/32]}}]}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: inverted}
spec: {hard: {requests.cpu: "2", limits.cpu: "1", memory: 2Gi, limits.memory: 1Gi}}
---
apiVersion: v1
kind: Secret
metadata: {name: unpaired}
type: kubernetes.io/tls
data: {tls.crt: YQ==, tls.key: YQ==}
