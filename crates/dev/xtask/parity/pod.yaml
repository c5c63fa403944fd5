# Pods and a template that between them use every field and every member of every union.
apiVersion: v1
kind: Pod
metadata: {name: disks}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: app}]
  volumes:
  - {name: gce, gcePersistentDisk: {pdName: disk, partition: 1}}
  - {name: aws, awsElasticBlockStore: {volumeID: vol, partition: 1}}
  - {name: git, gitRepo: {repository: repo, directory: dir}}
  - {name: nfs, nfs: {server: files, path: /export}}
  - {name: iscsi, iscsi: {targetPortal: portal, iqn: "iqn.2001-04.com.example:disk", lun: 1, chapAuthSession: true, secretRef: {name: chap}, initiatorName: eui.0123456789abcdef}}
  - {name: gluster, glusterfs: {endpoints: peers, path: vol}}
  - {name: rbd, rbd: {monitors: [mon], image: disk}}
  - {name: flex, flexVolume: {driver: flex, options: {size: big}}}
  - {name: cinder, cinder: {volumeID: vol, secretRef: {name: key}}}
  - {name: ceph, cephfs: {monitors: [mon]}}
  - {name: flocker, flocker: {datasetName: set}}
  - {name: fc, fc: {targetWWNs: [wwn], lun: 1}}
  - {name: file, azureFile: {secretName: key, shareName: share}}
  - {name: vsphere, vsphereVolume: {volumePath: disk}}
  - {name: quobyte, quobyte: {registry: "registry:7861", volume: vol, tenant: team}}
  - {name: azure, azureDisk: {diskName: disk, diskURI: /subscriptions/disk, kind: Managed, cachingMode: None}}
  - {name: photon, photonPersistentDisk: {pdID: disk}}
  - {name: portworx, portworxVolume: {volumeID: vol}}
  - {name: scale, scaleIO: {gateway: gate, system: sys, volumeName: vol, secretRef: {name: key}}}
  - {name: storageos, storageos: {volumeName: vol, volumeNamespace: team, secretRef: {name: key}}}
  - {name: csi, csi: {driver: csi.example.com, nodePublishSecretRef: {name: key}}}
---
apiVersion: v1
kind: Pod
metadata: {name: files}
spec:
  serviceAccountName: account
  automountServiceAccountToken: false
  containers:
  - name: app
    image: "app:latest"
    securityContext: {privileged: true}
    volumeMounts:
    - {name: host, mountPath: /host, mountPropagation: Bidirectional, subPathExpr: dir}
    - {name: all, mountPath: /all, readOnly: true, recursiveReadOnly: Enabled, subPath: dir}
    volumeDevices: [{name: scratch, devicePath: /dev/a}]
    envFrom: [{prefix: a_, secretRef: {name: key}}]
    env:
    - {name: a, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.labels['app']"}}}
    - {name: b, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
    - {name: c, valueFrom: {secretKeyRef: {name: key, key: token}}}
  volumes:
  - {name: host, hostPath: {path: /var, type: Directory}}
  - name: fields
    downwardAPI:
      items:
      - {path: labels, mode: 256, fieldRef: {fieldPath: metadata.labels}}
      - {path: memory, resourceFieldRef: {containerName: app, resource: limits.memory, divisor: 1Mi}}
  - name: all
    projected:
      defaultMode: 256
      sources:
      - secret: {name: key, items: [{key: a, path: a, mode: 256}]}
      - configMap: {name: map, items: [{key: b, path: b}]}
      - downwardAPI: {items: [{path: c, fieldRef: {fieldPath: metadata.uid}}]}
      - serviceAccountToken: {path: token, expirationSeconds: 600}
  - name: scratch
    ephemeral:
      volumeClaimTemplate:
        metadata: {labels: {app: a}}
        spec: {accessModes: [ReadWriteOncePod], volumeMode: Block, resources: {requests: {storage: 1Gi}}, dataSource: {kind: PersistentVolumeClaim, name: seed}}
---
apiVersion: v1
kind: Pod
metadata:
  name: confined
  annotations:
    container.apparmor.security.beta.kubernetes.io/app: localhost/app
    container.apparmor.security.beta.kubernetes.io/side: unconfined
    container.seccomp.security.alpha.kubernetes.io/app: localhost/app.json
    seccomp.security.alpha.kubernetes.io/pod: runtime/default
    controller.kubernetes.io/pod-deletion-cost: "5"
    scheduler.alpha.kubernetes.io/tolerations: '[{"key":"a"}]'
spec:
  automountServiceAccountToken: false
  os: {name: linux}
  hostUsers: false
  shareProcessNamespace: true
  securityContext:
    seccompProfile: {type: RuntimeDefault}
    appArmorProfile: {type: RuntimeDefault}
    supplementalGroups: [1]
    supplementalGroupsPolicy: Strict
    seLinuxChangePolicy: Recursive
    fsGroupChangePolicy: Always
    sysctls: [{name: net.core.somaxconn, value: "1"}, {name: kernel/shmmax, value: "1"}]
  resourceClaims: [{name: gpu, resourceClaimName: gpu}, {name: nic, resourceClaimTemplateName: nic}]
  resources: {limits: {cpu: "2", memory: 1Gi}}
  initContainers:
  - {name: init, image: app, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}], ports: [{containerPort: 1, hostPort: 1}]}
  - name: side
    image: app
    restartPolicy: Always
    ports: [{containerPort: 1, hostPort: 1}]
    resources: {requests: {cpu: 100m}}
    startupProbe: {grpc: {port: 1}, terminationGracePeriodSeconds: 1}
    lifecycle: {preStop: {sleep: {seconds: 1}}, postStart: {tcpSocket: {port: web}}}
  containers:
  - name: app
    image: app
    resources: {limits: {cpu: "1", hugepages-2Mi: 4Mi, example.com/gpu: "1"}, claims: [{name: gpu, request: one}, {name: nic}]}
    livenessProbe: {httpGet: {port: 1, httpHeaders: [{name: accept, value: any}]}}
    securityContext:
      procMount: Unmasked
      seccompProfile: {type: Localhost, localhostProfile: app.json}
      appArmorProfile: {type: Localhost, localhostProfile: app}
---
apiVersion: v1
kind: Pod
metadata: {name: gated, labels: {app: a, tier: b}}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: app}]
  schedulingGates: [{name: wait}]
  nodeSelector: {disk: fast}
  activeDeadlineSeconds: 5
  terminationGracePeriodSeconds: 5
  tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 1}]
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.1], searches: [_a.example.com.], options: [{name: ndots}]}
  hostAliases: [{ip: 192.0.2.1, hostnames: [a]}]
  topologySpreadConstraints:
  - {maxSkew: 1, minDomains: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, matchLabelKeys: [tier], labelSelector: {matchLabels: {app: a}}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: cores, operator: Gt, values: ["1"]}], matchFields: [{key: metadata.name, operator: In, values: [a]}]}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: a, operator: In, values: [b]}]}}]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        podAffinityTerm: {topologyKey: zone, namespaces: [a], namespaceSelector: {matchLabels: {a: b}}, labelSelector: {}, matchLabelKeys: [app], mismatchLabelKeys: [tier]}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: windows}
template:
  metadata: {labels: {app: a}, annotations: {kubernetes.io/config.mirror: hash, seccomp.security.alpha.kubernetes.io/pod: unconfined}}
  spec:
    os: {name: windows}
    nodeName: node
    hostNetwork: true
    serviceAccount: account
    runtimeClassName: class
    priorityClassName: class
    preemptionPolicy: Never
    overhead: {cpu: 1m}
    imagePullSecrets: [{name: key}]
    readinessGates: [{conditionType: example.com/ready}]
    securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'domain\user', gmsaCredentialSpecName: spec, gmsaCredentialSpec: spec}}
    volumes: [{name: a, emptyDir: {sizeLimit: 1Gi}}]
    containers:
    - name: app
      image: app
      ports: [{containerPort: 1, hostPort: 1}]
      securityContext: {windowsOptions: {hostProcess: true}}
