# only: since=1.34
apiVersion: coordination.k8s.io/v1beta1
kind: LeaseCandidate
metadata: {name: candidate-v1beta1}
spec: {leaseName: a, binaryVersion: 1.37.0, emulationVersion: 1.36.0, strategy: OldestEmulationVersion, renewTime: "2020-01-01T00:00:00.000000Z"}
---
# only: since=1.34
apiVersion: coordination.k8s.io/v1alpha2
kind: LeaseCandidate
metadata: {name: candidate-v1alpha2}
spec: {leaseName: a, binaryVersion: 1.37.0, emulationVersion: 1.36.0, strategy: OldestEmulationVersion, renewTime: "2020-01-01T00:00:00.000000Z"}
