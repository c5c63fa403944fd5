apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: mixed, finalizers: [example.com/a]}
spec:
  priorityLevelConfiguration: {name: workload-low}
  matchingPrecedence: 700
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - {kind: User, user: {name: a}}
    - {kind: Group, group: {name: b}}
    - {kind: ServiceAccount, serviceAccount: {namespace: a, name: "*"}}
    resourceRules:
    - {verbs: [get], apiGroups: ["*"], resources: [pods], namespaces: [a]}
    - {verbs: ["*"], apiGroups: [apps], resources: ["*"], clusterScope: true}
    nonResourceRules: [{verbs: [get], nonResourceURLs: [/healthz/*, /]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: rejecting}
spec: {type: Limited, limited: {nominalConcurrencyShares: 3, lendablePercent: 10, borrowingLimitPercent: 200, limitResponse: {type: Reject}}}
