# only: StorageVersionMigrator
apiVersion: storagemigration.k8s.io/v1
kind: StorageVersionMigration
metadata: {name: migration-v1}
spec: {resource: {group: apps, resource: deployments}}
status: {resourceVersion: "7", conditions: [{type: Succeeded, status: "True", reason: A, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
---
# only: StorageVersionMigrator
apiVersion: storagemigration.k8s.io/v1beta1
kind: StorageVersionMigration
metadata: {name: migration-v1beta1}
spec: {resource: {group: apps, resource: deployments}}
status: {resourceVersion: "7", conditions: [{type: Succeeded, status: "True", reason: A, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
