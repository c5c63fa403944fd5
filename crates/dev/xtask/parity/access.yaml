apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "team:reader", generateName: reader-, finalizers: [example.com/keep]}
rules: [{apiGroups: [apps], resources: [deployments/scale], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gathered, generateName: gathered-, finalizers: [example.com/keep]}
rules: [{nonResourceURLs: [/healthz], verbs: [get]}]
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {a: b}, matchExpressions: [{key: c, operator: In, values: [d]}, {key: e, operator: Exists}]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers, generateName: readers-, finalizers: [example.com/keep]}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: robot}, {kind: Group, apiGroup: rbac.authorization.k8s.io, name: staff}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: readers, generateName: readers-, finalizers: [example.com/keep]}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: robot, namespace: tools}, {kind: User, name: reader, namespace: ignored}]
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: client, generateName: client-, finalizers: [example.com/keep]}
spec:
  signerName: kubernetes.io/kube-apiserver-client
  expirationSeconds: 3600
  usages: [digital signature, client auth]
  username: replaced
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIS01ISUNBUUF3RURFT01Bd0dBMVVFQXd3RmNtOWlhVzR3V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPUFFNQgpCd05DQUFRc3MvZXFYQzlGd09UaVhPWU5KQkdjL1h4NTZINzQwOUNaTDl2TURJMk5wTjFwY050Q3gzQ1JGMkhWCjhHVlBxYkg5MUd3UjNteUhjNnU4em42aUgzSzZvQUF3Q2dZSUtvWkl6ajBFQXdJRFNBQXdSUUloQUpEYnU3QnUKYXhlVE5iY0c1N0dlS1dsY0cwTWkwL0hSVkNnVWtGT3l6VWdJQWlCa3FzaHhPNEIzSUdETDM2K3B5R0FnQXhQcAphZ2g2b21FRTdyaGJoSGF3ekE9PQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
