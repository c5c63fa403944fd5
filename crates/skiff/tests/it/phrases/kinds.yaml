# Validation of the built-in kinds. `Step` in ../phrases.rs explains the keys.
- request: POST v1/pods
  body: {metadata: {name: a}, spec: {containers: [$case]}}
  cases:
  - [{name: a}, 'Pod "a" is invalid: spec.containers[0].image: Required value']
  - [{image: a}, 'spec.containers[0].name: Required value']
  - [{name: a, image: ' a'}, must not have leading or trailing whitespace]
  - [{name: a, image: a, imagePullPolicy: x}, 'Unsupported value: "x": supported values: "Always", "IfNotPresent", "Never"']
  - [{name: a, image: a, ports: [{containerPort: 70000}]}, 'Invalid value: 70000: must be between 1 and 65535, inclusive']
  - [{name: a, image: a, ports: [{containerPort: 1, name: a-very-long-port-name}]}, must be no more than 15 characters]
  - [{name: a, image: a, ports: [{containerPort: 1, name: a}, {containerPort: 2, name: a}]}, 'ports[1].name: Duplicate value: "a"']
  - [{name: a, image: a, ports: [{containerPort: 1, protocol: tcp}]}, 'supported values: "SCTP", "TCP", "UDP"']
  - [{name: a, image: a, volumeMounts: [{name: v, mountPath: /v}]}, 'volumeMounts[0].name: Not found: "v"']
  - [{name: a, image: a, env: [{name: a, value: b, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}, 'may not be specified when `value` is not empty']
  - [{name: a, image: a, env: [{name: a, valueFrom: {}}]}, 'must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef`']
  - [{name: a, image: a, env: [{name: a, valueFrom: {fieldRef: {fieldPath: metadata.name}, secretKeyRef: {name: a, key: a}}}]}, may not have more than one field specified at a time]
  - [{name: a, image: a, env: [{name: a=b}]}, a valid environment variable name must consist]
  - [{name: a, image: a, envFrom: [{}]}, 'must specify one of: `configMapRef` or `secretRef`']
  - [{name: a, image: a, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}, 'Invalid value: "2": must be less than or equal to cpu limit of 1']
  - [{name: a, image: a, resources: {requests: {cpu: -1}}}, must be greater than or equal to 0]
  - [{name: a, image: a, resources: {requests: {a.io/gpu: 1}}}, Limit must be set for non overcommitable resources]
  - [{name: a, image: a, resources: {limits: {gpu: 1}}}, must be a standard resource type or fully qualified, must be a standard resource for containers]
  - [{name: a, image: a, resources: {limits: {cpu: much}}}, "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"]
  - [{name: a, image: a, resources: {limits: {memory: 1Gii}}}, "unable to parse quantity's suffix"]
  - [{name: a, image: a, livenessProbe: {}}, 'Required value: must specify a handler type']
  - [{name: a, image: a, livenessProbe: {exec: {command: [a]}, tcpSocket: {port: 1}}}, may not specify more than 1 handler type]
  - [{name: a, image: a, securityContext: {runAsUser: -1}}, 'must be between 0 and 2147483647, inclusive']
  - [{name: a, image: a, securityContext: {privileged: true, allowPrivilegeEscalation: false}}, 'cannot set `allowPrivilegeEscalation` to false and `privileged` to true']
- request: POST v1/pods
  body: {metadata: {name: a}, spec: $case}
  cases:
  - [{}, 'spec.containers: Required value']
  - [{containers: [&container {name: a, image: a}, *container]}, 'spec.containers[1].name: Duplicate value: "a"']
  - [{containers: [*container], volumes: [{name: v, emptyDir: {}, secret: {secretName: a}}]}, may not specify more than 1 volume type]
  - [{containers: [*container], tolerations: [{operator: Exists, value: a}]}, "value must be empty when `operator` is 'Exists'"]
  - [{containers: [*container], tolerations: [{key: a, effect: x}]}, 'supported values: "NoSchedule", "PreferNoSchedule", "NoExecute"']
  - [{containers: [*container], topologySpreadConstraints: [{}]}, 'topologyKey: Required value: can not be empty']
  - [{containers: [*container], affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{}]}}}, must be in the range 1-100]
  - [{containers: [{<<: *container, ports: [{containerPort: 1, hostPort: 1}, {containerPort: 2, hostPort: 1}]}]}, 'hostPort: Duplicate value: "TCP//1"']
  - [{containers: [*container], restartPolicy: x}, 'supported values: "Always", "OnFailure", "Never"']
  - [{containers: [*container], activeDeadlineSeconds: 0}, 'must be between 1 and 2147483647, inclusive']
- {request: POST v1/pods, body: {metadata: {name: web}, spec: {nodeName: node, containers: [*container]}}}
- request: PATCH v1/pods/web
  body: {spec: $case}
  cases:
  - [{hostname: a}, 'spec: Forbidden: pod updates may not change fields other than `spec.containers[*].image`']
  - [{containers: [*container, {name: b, image: b}]}, pod updates may not add or remove containers]
- request: POST v1/pods/web/binding
  body: {metadata: {name: web}, target: {name: other}}
  says: ['Operation cannot be fulfilled on pods/binding "web": pod web is already assigned to node "node"']

- request: POST apps/v1/deployments
  body:
    metadata: {name: web}
    spec: &workload
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [*container]}}
- request: PATCH apps/v1/deployments/web
  body: {spec: $case}
  cases:
  - [{replicas: -1}, 'Deployment.apps "web" is invalid: spec.replicas: Invalid value: -1: must be greater than or equal to 0']
  - - {selector: {matchLabels: {app: db}}}
    - 'spec.selector: Invalid value: {"matchLabels":{"app":"db"}}: field is immutable'
    - 'spec.template.metadata.labels: Invalid value: {"app":"web"}: `selector` does not match template `labels`'
  - [{selector: null}, 'spec.selector: Required value']
  - [{selector: {matchLabels: null}}, empty selector is invalid for deployment]
  - [{strategy: {type: Recreate}}, "spec.strategy.rollingUpdate: Forbidden: may not be specified when strategy `type` is 'Recreate'"]
  - [{strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}}, 'may not be 0 when `maxSurge` is 0']
  - [{strategy: {rollingUpdate: {maxSurge: a}}}, "a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%',  or '93%', regex used for validation is '[0-9]+%')"]
  - [{template: {spec: {restartPolicy: Never}}}, 'Unsupported value: "Never": supported values: "Always"']
  - [{minReadySeconds: 700}, must be greater than minReadySeconds]
- request: PATCH apps/v1/deployments/web/status
  body: {status: {readyReplicas: 1}}
  says: [cannot be greater than status.replicas]
- {request: POST apps/v1/statefulsets, body: {metadata: {name: web}, spec: *workload}}
- request: PATCH apps/v1/statefulsets/web
  body: {spec: {serviceName: a}}
  says: ["until=1.36 spec: Forbidden: updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy'", until=1.36 are forbidden, 'since=1.37 spec.serviceName: Invalid value: "a": field is immutable']
- request: POST batch/v1/jobs
  body: {metadata: {name: once}, spec: &job {template: {spec: {restartPolicy: Never, containers: [*container]}}}}
- request: PATCH batch/v1/jobs/once
  body: {spec: $case}
  cases:
  - [{template: {spec: {hostname: a}}}, 'spec.template: Invalid value: ', field is immutable]
  - [{completions: 2}, 'spec.completions: Invalid value: 2: field is immutable']
  - [{template: {spec: {restartPolicy: Always}}}, 'Required value: valid values: "OnFailure", "Never"']
- request: POST batch/v1/jobs
  body: {metadata: {name: a}, spec: {<<: *job, selector: {matchLabels: {a: b}}}}
  says: ['`selector` not auto-generated']
- request: PATCH batch/v1/jobs/once/status
  body: {status: {conditions: [{type: Complete, status: 'True'}]}}
  says: [cannot set Complete=True condition without the SuccessCriteriaMet=true condition, startTime is required for finished job, completionTime is required for Complete jobs]
- request: POST batch/v1/cronjobs
  body: {metadata: {name: a}, spec: {schedule: $case, jobTemplate: {spec: *job}}}
  cases:
  - ['* *', 'expected exactly 5 fields, found 2: [* *]']
  - ['61 * * * *', 'end of range (61) above maximum (59): 61']
  - ['* * 0 * *', 'beginning of range (0) below minimum (1): 0']
  - ['5-1 * * * *', 'beginning of range (5) beyond end of range (1): 5-1']
  - ['x * * * *', failed to parse int from x]
  - ['@often', 'unrecognized descriptor: @often']
  - ['TZ=UTC * * * * *', cannot use TZ or CRON_TZ in schedule]
- request: POST batch/v1/cronjobs
  body: {metadata: {name: $long}, spec: {schedule: '@daily', timeZone: Nowhere, jobTemplate: {spec: *job}}}
  says: [must be no more than 52 characters, unknown time zone Nowhere]
- request: POST policy/v1/poddisruptionbudgets
  body: {metadata: {name: a}, spec: {minAvailable: 1, maxUnavailable: 1}}
  says: [minAvailable and maxUnavailable cannot be both set]
- request: POST /apis/autoscaling/v2/namespaces/kinds/horizontalpodautoscalers
  body: {metadata: {name: a}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, minReplicas: 2, maxReplicas: 1, metrics: [$case]}}
  cases:
  - [{type: Resource, resource: {name: cpu, target: {type: Utilization}}}, must set either a target raw value or a target utilization, 'must be greater than or equal to `minReplicas`']
  - [{}, must specify a metric source type]
  - [{type: External, external: {}}, must specify a metric target type, must set either a target value for metric or a per-pod target]
  - [{type: External, external: {target: {value: 1, averageValue: 1}}}, may not set both a target value for metric and a per-pod target]
  - [{type: Resource, resource: {target: {averageUtilization: 1, averageValue: 1}}}, may not set both a target raw value and a target utilization]
  - [{type: Resource}, must populate information for the given metric source]

- {request: POST v1/services, body: {metadata: {name: web}, spec: {type: NodePort, clusterIP: 127.96.0.9, ports: [{port: 80, nodePort: 30080}]}}}
- request: POST v1/services
  body: {metadata: {name: a}, spec: $case}
  cases:
  - [{}, 'spec.ports: Required value']
  - [{ports: [{port: 1}, {port: 2}]}, 'spec.ports[0].name: Required value']
  - [{ports: [{port: 1, name: a}, {port: 1, name: b}]}, 'spec.ports[1]: Duplicate value: ']
  - [{clusterIP: x, ports: [{port: 1}]}, must be a valid IP address]
  - [{type: NodePort, ports: [{port: 1, nodePort: 30080}]}, provided port is already allocated]
  - [{ports: [{port: 1, nodePort: 30001}]}, "may not be used when `type` is 'ClusterIP'"]
  - [{type: x, ports: [{port: 1}]}, 'supported values: "ClusterIP", "ExternalName", "LoadBalancer", "NodePort"']
  - [{ipFamilies: [IPv6], ports: [{port: 1}]}, not configured on this cluster]
  - [{ipFamilyPolicy: RequireDualStack, ports: [{port: 1}]}, this cluster is not configured for dual-stack services]
- request: POST v1/services
  persists: true
  body: {metadata: {name: a}, spec: $case}
  cases:
  - [{clusterIP: 127.96.0.9, ports: [{port: 1}]}, 'failed to allocate IP 127.96.0.9: provided IP is already allocated']
  - [{type: NodePort, ports: [{port: 1, nodePort: 80}]}, provided port is not in the valid range. The range of valid ports is 30000-32767]
- request: PATCH v1/services/web
  body: {spec: {clusterIP: 127.96.0.8}}
  says: ['spec.clusterIPs[0]: Invalid value: ["127.96.0.8"]: may not change once set']
- request: POST v1/endpoints
  body: {metadata: {name: a}, subsets: [{addresses: [{ip: 127.0.0.1}]}]}
  says: [may not be in the loopback range, v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice]
- request: POST networking.k8s.io/v1/ingresses
  body: {metadata: {name: a}, spec: {rules: [{http: {paths: [$case]}}]}}
  cases:
  - [{path: /a, backend: {}}, pathType must be specified]
  - [{path: /a, pathType: Prefix, backend: {service: {name: a}}}, port name or number is required]
  - [{path: a, pathType: Prefix, backend: {}}, must be an absolute path, resource or service backend is required]

- {request: POST v1/secrets, body: {metadata: {name: fixed}, immutable: true}}
- request: PATCH v1/secrets/fixed
  cases:
  - [{stringData: {a: b}}, 'data: Forbidden: field is immutable when `immutable` is set']
  - [{type: other}, 'type: Invalid value: "other": field is immutable']
- request: POST v1/secrets
  cases:
  - [{metadata: {name: a}, type: kubernetes.io/tls}, 'data[tls.crt]: Required value']
  - [{metadata: {name: a}, data: {a: '!'}}, illegal base64 data]
  - [{metadata: {name: a}, stringData: {a: $huge}}, 'data: Too long: may not be more than 1048576 bytes']
  - - {metadata: {name: a}, stringData: {a/b: c}}
    - "a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')"
- {request: POST v1/persistentvolumeclaims, body: {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
- request: PATCH v1/persistentvolumeclaims/data
  body: {spec: $case}
  cases:
  - [{volumeMode: Block}, field is immutable]
  - [{accessModes: [ReadWriteMany]}, 'spec: Forbidden: spec is immutable after creation except resources.requests']
  - [{accessModes: null}, at least 1 access mode is required]
  - [{resources: null}, 'spec.resources[storage]: Required value']
- {request: POST /apis/storage.k8s.io/v1/storageclasses, body: {metadata: {name: a}, provisioner: a.io/a}}
- {request: PATCH /apis/storage.k8s.io/v1/storageclasses/a, body: {parameters: {a: b}}, says: ['until=1.35 updates to parameters are forbidden', 'since=1.36 field is immutable']}
- {request: POST /apis/scheduling.k8s.io/v1/priorityclasses, body: {metadata: {name: a}, value: 1}}
- {request: PATCH /apis/scheduling.k8s.io/v1/priorityclasses/a, body: {value: 2}, says: [may not be changed in an update]}
- request: POST /apis/scheduling.k8s.io/v1/priorityclasses
  body: {metadata: {name: system-a}}
  says: ["priority class names with 'system-' prefix are reserved for system use only"]
- {request: POST rbac.authorization.k8s.io/v1/rolebindings, body: {metadata: {name: a}, roleRef: {kind: Role, name: a}}}
- {request: PATCH rbac.authorization.k8s.io/v1/rolebindings/a, body: {roleRef: {name: b}}, says: ['until=1.36 cannot change roleRef', 'since=1.37 field is immutable']}
- request: POST rbac.authorization.k8s.io/v1/roles
  body: {metadata: {name: a}, rules: [{}]}
  says:
  - until=1.36 verbs must contain at least one value
  - resource rules must supply at least one api group
  - resource rules must supply at least one resource
- request: POST /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations
  body: {metadata: {name: a}, webhooks: [$case]}
  cases:
  - - {name: a, clientConfig: {}}
    - should be a domain with at least three segments separated by dots
    - exactly one of url or service is required
    - must specify one of None, NoneOnDryRun
    - must specify one of v1, v1beta1
  - [{name: a.b.c, timeoutSeconds: 31, clientConfig: {url: 'http://a'}}, "'https' is the only allowed URL scheme", the timeout value must be between 1 and 30 seconds]
- request: POST v1/pods
  body:
    metadata: {name: a}
    spec:
      containers: [{name: a}]
      volumes: [{name: a, projected: {sources: [{podCertificate: {signerName: a.io/b, keyType: ED25519, keyPath: a, maxExpirationSeconds: $case}}]}}]
  cases:
  - [3599, 'since=1.37 if provided, maxExpirationSeconds must be >= 3600']
  - [7862401, 'since=1.37 if provided, maxExpirationSeconds must be <= 7862400']
- request: POST resource.k8s.io/v1/resourceclaims
  body: {metadata: {name: a}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, adminAccess: true}}]}}}
  says: ['admin access to devices requires the `resource.kubernetes.io/admin-access: true` label on the containing namespace']
