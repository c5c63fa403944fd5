# Every rule names a group that does not exist, so nothing is ever called or refused.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: by-url, generateName: by-url-, finalizers: [example.com/keep]}
webhooks:
- name: a.example.com
  clientConfig: {url: "https://127.0.0.1:8443/mutate", caBundle: AAEC}
  rules: [{operations: ["*"], apiGroups: [absent.example.com], apiVersions: ["*"], resources: ["*", "gadgets/*", "*/scale"], scope: Cluster}]
  failurePolicy: Ignore
  matchPolicy: Exact
  reinvocationPolicy: IfNeeded
  sideEffects: NoneOnDryRun
  timeoutSeconds: 3
  objectSelector: {matchExpressions: [{key: a, operator: In, values: [b]}]}
  admissionReviewVersions: [v2, v1beta1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: by-service, generateName: by-service-, finalizers: [example.com/keep]}
webhooks:
- name: a.example.com
  clientConfig: {service: {namespace: absent, name: a, path: /check/all/, port: 8443}}
  rules: [{operations: [UPDATE, DELETE], apiGroups: [absent.example.com], apiVersions: [v1], resources: ["*/*"]}]
  namespaceSelector: {matchLabels: {a: b}}
  matchConditions: [{name: example.com/always, expression: "true"}]
  sideEffects: None
  admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: audited, generateName: audited-, finalizers: [example.com/keep]}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: absent.example.com/v1, kind: Limits}
  matchConstraints:
    matchPolicy: Exact
    objectSelector: {matchLabels: {a: b}}
    resourceRules: [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets], resourceNames: [a]}]
    excludeResourceRules: [{operations: [CONNECT], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets/exec], scope: Namespaced}]
  matchConditions: [{name: always, expression: "true"}]
  variables: [{name: limit, expression: "5"}]
  validations: [{expression: "true", message: never, messageExpression: "'never'", reason: Forbidden}]
  auditAnnotations: [{key: seen, valueExpression: "'yes'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: selected, generateName: selected-, finalizers: [example.com/keep]}
spec:
  policyName: audited
  validationActions: [Warn, Audit]
  paramRef: {namespace: limits, selector: {matchLabels: {a: b}}, parameterNotFoundAction: Allow}
  matchResources:
    namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}
    resourceRules: [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: named}
spec: {policyName: audited, validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Deny}}
---
# only: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: labelling-v1, generateName: labelling-, finalizers: [example.com/keep]}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: absent.example.com/v1, kind: Limits}
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets], resourceNames: [a]}]
    excludeResourceRules: [{operations: [DELETE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets]}]
  matchConditions: [{name: always, expression: "true"}]
  variables: [{name: team, expression: "'web'"}]
  mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{team: variables.team}}"}}
  - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/' + jsonpatch.escapeKey('a/b')}]"}}
---
# only: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: labelling-v1, generateName: labelling-, finalizers: [example.com/keep]}
spec:
  policyName: labelling
  paramRef: {namespace: limits, name: limits, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector: {matchLabels: {a: b}}
    resourceRules: [{operations: [UPDATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets]}]
---
# only: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: labelling-v1beta1, generateName: labelling-, finalizers: [example.com/keep]}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: absent.example.com/v1, kind: Limits}
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets], resourceNames: [a]}]
    excludeResourceRules: [{operations: [DELETE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets]}]
  matchConditions: [{name: always, expression: "true"}]
  variables: [{name: team, expression: "'web'"}]
  mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{team: variables.team}}"}}
  - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/' + jsonpatch.escapeKey('a/b')}]"}}
---
# only: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: labelling-v1beta1, generateName: labelling-, finalizers: [example.com/keep]}
spec:
  policyName: labelling
  paramRef: {namespace: limits, name: limits, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector: {matchLabels: {a: b}}
    resourceRules: [{operations: [UPDATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets]}]
---
# only: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1alpha1
kind: MutatingAdmissionPolicy
metadata: {name: labelling-v1alpha1, generateName: labelling-, finalizers: [example.com/keep]}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: absent.example.com/v1, kind: Limits}
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets], resourceNames: [a]}]
    excludeResourceRules: [{operations: [DELETE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets]}]
  matchConditions: [{name: always, expression: "true"}]
  variables: [{name: team, expression: "'web'"}]
  mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{team: variables.team}}"}}
  - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/' + jsonpatch.escapeKey('a/b')}]"}}
---
# only: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1alpha1
kind: MutatingAdmissionPolicyBinding
metadata: {name: labelling-v1alpha1, generateName: labelling-, finalizers: [example.com/keep]}
spec:
  policyName: labelling
  paramRef: {namespace: limits, name: limits, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector: {matchLabels: {a: b}}
    resourceRules: [{operations: [UPDATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets]}]
