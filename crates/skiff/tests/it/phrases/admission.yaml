# Admission plugins, webhooks and policies. `Step` in ../phrases.rs explains the keys.
- {request: DELETE /api/v1/namespaces/default, says: ['namespaces "default" is forbidden: this namespace may not be deleted']}
- {request: POST /api/v1/namespaces, body: {metadata: {name: ending}}}
- {request: DELETE /api/v1/namespaces/ending}
- request: POST /api/v1/namespaces/ending/secrets
  eventually: true
  body: {metadata: {name: a}}
  says: [unable to create new content in namespace ending because it is being terminated]
- {request: POST /apis/scheduling.k8s.io/v1/priorityclasses, body: {metadata: {name: high}, value: 5}}
- request: POST v1/pods
  eventually: true
  body: {metadata: {name: web, labels: {app: web}}, spec: {priorityClassName: high, containers: &containers [{name: a, image: a}]}}
- request: POST v1/pods
  body: {metadata: {name: a}, spec: $case}
  cases:
  - [{containers: *containers, serviceAccountName: x}, 'pods "a" is forbidden: error looking up service account admission/x: serviceaccount "x" not found']
  - [{containers: *containers, priorityClassName: x}, no PriorityClass with name x was found]
  - - {containers: *containers, priorityClassName: high, priority: 1}
    - the integer value of priority (1) must not be provided in pod spec; priority admission controller computed 5 from the given PriorityClass name
  - [{containers: *containers, runtimeClassName: x}, 'pod rejected: RuntimeClass "x" not found']
- {request: PATCH v1/pods/web/status, body: {status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}}
- {request: POST policy/v1/poddisruptionbudgets, body: {metadata: {name: web}, spec: {minAvailable: 1, selector: {}}}}
- {request: PATCH policy/v1/poddisruptionbudgets/web/status, body: {status: {observedGeneration: 1, currentHealthy: 1, desiredHealthy: 1}}}
- request: POST v1/pods/web/eviction
  body: {apiVersion: policy/v1, kind: Eviction, metadata: {name: web}}
  says: [Cannot evict pod as it would violate the pod's disruption budget.]
- {request: POST policy/v1/poddisruptionbudgets, body: {metadata: {name: again}, spec: {minAvailable: 1, selector: {}}}}
- request: POST v1/pods/web/eviction
  body: {apiVersion: policy/v1, kind: Eviction, metadata: {name: web}}
  says: ['This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.']

- request: POST v1/limitranges
  body: {metadata: {name: a}, spec: {limits: [{type: Container, min: {cpu: 100m}, max: {cpu: 1}, maxLimitRequestRatio: {cpu: 2}}]}}
- request: POST v1/pods
  eventually: true
  body: {metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: $case}]}}
  cases:
  - [{limits: {cpu: 2}}, 'maximum cpu usage per Container is 1, but limit is 2']
  - [{limits: {cpu: 10m}}, 'minimum cpu usage per Container is 100m, but request is 10m']
  - [{limits: {cpu: 1}, requests: {cpu: 100m}}, 'cpu max limit to request ratio per Container is 2, but provided ratio is 10.000000']
- {request: POST v1/resourcequotas, body: {metadata: {name: q}, spec: {hard: &hard {requests.memory: 1Gi, services: 0}}}}
- {request: PATCH v1/resourcequotas/q/status, body: {status: {hard: *hard, used: {requests.memory: 0, services: 0}}}}
- request: POST v1/pods
  eventually: true
  body: {metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: $case}]}}
  cases:
  - [{requests: {memory: 2Gi}}, 'exceeded quota: q, requested: requests.memory=2Gi, used: requests.memory=0, limited: requests.memory=1Gi']
  - [{}, 'failed quota: q: must specify requests.memory for: a']

- request: PATCH /api/v1/namespaces/admission
  body: {metadata: {labels: {pod-security.kubernetes.io/enforce: $case}}}
  cases:
  - [x, 'must be one of privileged, baseline, restricted']
  - [restricted, 'existing pods in namespace "admission" violate the new PodSecurity enforce level "restricted:latest"']
- {request: PATCH /api/v1/namespaces/admission, body: {metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}}
- request: POST v1/pods
  eventually: true
  body: {metadata: {name: a}, spec: {containers: *containers}}
  says: ['violates PodSecurity "restricted:latest": ']
- request: POST v1/pods
  body: {metadata: {name: a}, spec: $case}
  cases:
  - - {containers: *containers}
    - allowPrivilegeEscalation != false (container "a" must set securityContext.allowPrivilegeEscalation=false)
    - unrestricted capabilities (container "a" must set securityContext.capabilities.drop=["ALL"])
    - runAsNonRoot != true (pod or container "a" must set securityContext.runAsNonRoot=true)
    - seccompProfile (pod or container "a" must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost")
  - - hostNetwork: true
      volumes: [{name: v, hostPath: {path: /}}]
      containers: [{name: a, image: a, ports: [{containerPort: 80}], securityContext: {privileged: true, runAsUser: 0}}]
    - host namespaces (hostNetwork=true)
    - hostPort (container "a" uses hostPort 80)
    - privileged (container "a" must not set securityContext.privileged=true)
    - restricted volume types (volume "v" uses restricted volume type "hostPath")
    - runAsUser=0 (container "a" must not set runAsUser=0)

- request: POST /apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations
  body:
    metadata: {name: a}
    webhooks:
    - &webhook
      name: a.example.com
      clientConfig: {url: $hook/a, caBundle: $bundle}
      rules: &rules [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [configmaps]}]
      objectSelector: {matchLabels: {to: hook}}
      sideEffects: None
      admissionReviewVersions: [v1]
    - {<<: *webhook, name: b.example.com, objectSelector: {matchLabels: {to: untrusted}}, clientConfig: {url: $hook/a}}
    - {<<: *webhook, name: c.example.com, objectSelector: {matchLabels: {to: closed}}, clientConfig: {url: 'https://127.0.0.1:$closed/a'}}
    - {<<: *webhook, name: d.example.com, objectSelector: {matchLabels: {to: service}}, clientConfig: {service: {namespace: admission, name: absent}}}
    - {<<: *webhook, name: e.example.com, objectSelector: {matchLabels: {to: slow}}, clientConfig: {url: 'https://127.0.0.1:$silent/a'}, timeoutSeconds: 1}
    - {<<: *webhook, name: f.example.com, objectSelector: {matchLabels: {to: misnamed}}, clientConfig: {url: 'https://localhost:$port/a', caBundle: $bundle}}
- request: POST v1/configmaps
  eventually: true
  body: {metadata: {name: a, labels: {to: hook}}}
  says: [admission webhook "a.example.com" denied the request without explanation]
- request: POST v1/configmaps
  body: {metadata: {name: a, labels: {to: hook}}, data: $case}
  cases:
  - [{response: '{"status": {"message": "no"}}'}, 'admission webhook "a.example.com" denied the request: no']
  - [{response: '{"status": {"reason": "why"}}'}, 'denied the request: why']
  - [{response: '{"uid": "other"}'}, 'received invalid webhook response: expected response.uid=']
  - [{response: '{"allowed": true, "patchType": "JSONPatch", "patch": "W3sib3AiOiJhZGQiLCJwYXRoIjoiL3gveSIsInZhbHVlIjoxfV0="}'}, 'add operation does not apply: doc is missing path: "/x/y"']
  - [{code: '404'}, 'Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: the server could not find the requested resource']
  - [{code: '400', text: bad}, 'failed to call webhook: the server rejected our request for an unknown reason']
  - [{code: '401'}, the server has asked for the client to provide credentials]
  - [{code: '403', text: not you}, 'failed to call webhook: not you']
  - [{code: '405'}, the server does not allow this method on the requested resource]
  - [{code: '429'}, the server has received too many requests and has asked us to try again later]
  - [{code: '500', text: broken}, 'an error on the server ("broken") has prevented the request from succeeding']
  - [{code: '503'}, the server is currently unable to handle the request]
  - [{code: '504'}, the server was unable to return a response in the time allotted]
  - [{code: '418'}, the server responded with the status code 418]
  - [{code: '500', text: '{"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": "mine"}'}, 'failed to call webhook: mine']
- request: POST v1/configmaps
  body: {metadata: {name: a, labels: {to: $case}}}
  cases:
  - [untrusted, 'failed to call webhook: Post "$hook/a?timeout=10s": tls: failed to verify certificate: x509: certificate signed by unknown authority']
  - [closed, 'dial tcp 127.0.0.1:$closed: connect: connection refused']
  - [service, 'failed to call webhook: Post "https://absent.admission.svc:443/?timeout=10s": service "absent" not found']
  - [slow, context deadline exceeded]
  - [misnamed, 'tls: failed to verify certificate: x509: certificate is ']

- request: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies
  body:
    metadata: {name: p}
    spec:
      matchConstraints: {resourceRules: *rules, objectSelector: {matchLabels: {to: policy}}}
      variables: [{name: broken, expression: object.data.absent}]
      validations:
      - {expression: object.data.a != 'plain'}
      - {expression: object.data.a != 'message', message: not this}
      - {expression: object.data.a != 'variable' || variables.broken == ''}
      - {expression: object.data.a != 'overload' || object.data.a > 1}
      - {expression: object.data.a != 'zero' || 1 / (size(object.data) - 1) == 0}
      - {expression: object.data.a != 'overflow' || 9223372036854775807 + size(object.data) > 0}
      - {expression: "object.data.a != 'costly' || object.data.b.matches(object.data.c)"}
- request: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings
  body: {metadata: {name: b}, spec: {policyName: p, validationActions: [Deny]}}
- request: POST v1/configmaps
  eventually: true
  body: {metadata: {name: a, labels: {to: policy}}, data: {a: plain}}
  says: ["configmaps \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: failed expression: object.data.a != 'plain'"]
- request: POST v1/configmaps
  body: {metadata: {name: a, labels: {to: policy}}, data: $case}
  cases:
  - [{a: message}, 'denied request: not this']
  - [{b: a}, "expression 'object.data.a != 'plain'' resulted in error: no such key: a"]
  - [{a: variable}, 'composited variable "broken" fails to evaluate: no such key: absent']
  - [{a: overload}, 'resulted in error: no such overload']
  - [{a: zero}, 'resulted in error: division by zero']
  - [{a: overflow}, 'resulted in error: integer overflow']
  - [{a: costly, b: $large, c: $long}, 'operation cancelled: actual cost limit exceeded']
- request: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies
  body:
    metadata: {name: dear}
    spec:
      matchConstraints: {resourceRules: *rules, objectSelector: {matchLabels: {to: dear}}}
      # Six checks cost about 5.5 million, and the messages as much again, though no validation fails.
      validations: [&dear {expression: object.data.a.contains(object.data.b), messageExpression: string(object.data.a.contains(object.data.b))}, *dear, *dear, *dear, *dear, *dear]
- request: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings
  body: {metadata: {name: dear}, spec: {policyName: dear, validationActions: [Deny]}}
- request: POST v1/configmaps
  eventually: true
  body: {metadata: {name: a, labels: {to: dear}}, data: {a: $large, b: $long}}
  says: ['failed messageExpression: validation failed due to running out of cost budget']
- {request: PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/b, body: {spec: {validationActions: [Warn]}}}
- request: POST v1/configmaps
  eventually: true
  body: {metadata: {name: a, labels: {to: policy}}, data: {a: message}}
  says: ["Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': not this"]
