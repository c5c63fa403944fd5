standIns:
  placeholders: true
  webhooks: true
  apiServices: true
  loadBalancers: true
  provisioners: true
  # What the common clouds and local clusters call their classes.
  storageClasses:
  - azurefile-csi
  - default
  - do-block-storage
  - efs-sc
  - gp2
  - gp3
  - hostpath
  - local-path
  - longhorn
  - managed-csi
  - managed-csi-premium
  - managed-premium
  - nfs-client
  - premium-rwo
  - standard
  - standard-rwo
