# Storage objects that between them use every field and every sort of volume.
apiVersion: v1
kind: PersistentVolume
metadata: {name: gce, annotations: {volume.beta.kubernetes.io/mount-options: ro}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  gcePersistentDisk: {pdName: disk, partition: 1}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: gluster}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  glusterfs: {endpoints: peers, path: vol, endpointsNamespace: team}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: rbd}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  rbd: {monitors: [mon], image: disk, secretRef: {name: key, namespace: team}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: iscsi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  iscsi: {targetPortal: portal, iqn: naa.0123456789abcdef0123456789abcdef, lun: 1, chapAuthDiscovery: true, secretRef: {name: key, namespace: team}, initiatorName: "iqn.2001-04.com.example:a"}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: cinder}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  cinder: {volumeID: vol, secretRef: {name: key, namespace: team}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: ceph}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  cephfs: {monitors: [mon]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: fc}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  fc: {wwids: [id]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: flex}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  flexVolume: {driver: flex}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: file}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  azureFile: {secretName: key, shareName: share, secretNamespace: team}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: azure}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  azureDisk: {diskName: disk, diskURI: "https://blob.example.com/disk"}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: scale}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  scaleIO: {gateway: gate, system: sys, volumeName: vol}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: storageos}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageos: {volumeName: vol, secretRef: {name: key, namespace: team}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: host}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /}
  persistentVolumeReclaimPolicy: Delete
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: beta.kubernetes.io/os, operator: In, values: [linux]}]}]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  volumeAttributesClassName: fast
  csi:
    driver: csi.example.com
    volumeHandle: vol
    controllerPublishSecretRef: {name: key, namespace: team}
    controllerExpandSecretRef: {name: key, namespace: team}
    nodeStageSecretRef: {name: key, namespace: team}
    nodePublishSecretRef: {name: key, namespace: team}
    nodeExpandSecretRef: {name: key, namespace: team}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated, annotations: {volume.beta.kubernetes.io/storage-class: fast}}
spec:
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  resources: {requests: {storage: 1Gi}, limits: {storage: 2Gi}}
  volumeName: disk
  volumeMode: Block
  volumeAttributesClassName: fast
  selector: {matchExpressions: [{key: a, operator: Exists}]}
  dataSourceRef: {apiGroup: example.com, kind: Seed, name: seed}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: restored}
spec:
  accessModes: [ReadWriteOncePod]
  resources: {requests: {storage: 1Gi}}
  storageClassName: fast
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: seed}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: zoned}
provisioner: example.com/Disk
parameters: {type: fast}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}, {matchLabelExpressions: [{key: zone, values: [a]}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: fast}
driverName: csi.example.com
parameters: {iops: "100"}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: inline}
spec:
  attacher: csi.example.com
  nodeName: node
  source:
    inlineVolumeSpec:
      accessModes: [ReadWriteOnce]
      persistentVolumeReclaimPolicy: Retain
      volumeMode: Filesystem
      csi: {driver: csi.example.com, volumeHandle: vol}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.example.com}
spec:
  attachRequired: false
  podInfoOnMount: true
  storageCapacity: true
  requiresRepublish: true
  seLinuxMount: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 600}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node}
spec:
  drivers: [{name: csi.example.com, nodeID: node, topologyKeys: [zone], allocatable: {count: 1}}]
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: zone}
storageClassName: fast
capacity: 1Gi
maximumVolumeSize: 1Gi
nodeTopology: {matchExpressions: [{key: zone, operator: In, values: [a]}]}
---
# only: since=1.34
apiVersion: storage.k8s.io/v1beta1
kind: VolumeAttributesClass
metadata: {name: beta}
driverName: csi.example.com
parameters: {iops: "100"}
---
# only: since=1.34
apiVersion: storage.k8s.io/v1alpha1
kind: VolumeAttributesClass
metadata: {name: alpha}
driverName: csi.example.com
parameters: {iops: "100"}
---
# only: since=1.35
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: tokens.example.com}
spec:
  tokenRequests: [{audience: vault}]
  serviceAccountTokenInSecrets: true
  nodeAllocatableUpdatePeriodSeconds: 10
