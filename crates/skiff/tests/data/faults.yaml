# The faults that `skiff why` must find. Each gets a namespace of its name.
#
#   plant    Steps of `VERB KIND/NAME: BODY`. In a workload's body, `pod` and `container` go into its template.
#            `refused` waits until a dry run of that object is refused. `in` names another namespace.
#   ask      The object, if not deploy/web.
#   want     The phase and the reason of the first cause, and `says` words of its detail. `count` objects share it.
#   mend     Steps after which the very next answer must not have that cause.
#   kubelet  The fault needs one, or the newest release, and so is not tried on Kubernetes' own control plane.
#
# Every node has 32 processors. ${deny} and ${broken} are the clientConfigs of two webhooks.
faults:
- name: operator-forbidden
  plant:
  - create widget/web: {}
  - status widget/web: {status: {conditions: [{type: Ready, status: "False", reason: ReconcileError, message: 'deployments.apps is forbidden: User "system:serviceaccount:ops:operator" cannot create resource "deployments" in API group "apps" in the namespace "shop"'}]}}
  ask: wd/web
  want: authorization Forbidden
  says: may not create deployments.apps

- name: quota
  plant:
  - create resourcequota/small: {spec: {hard: {pods: "0"}}}
  - refused pod/probe: {}
  - create deployment/web: {}
  want: admission QuotaExceeded
  says: "pods: 0 of 0 used"
  mend: [patch resourcequota/small: {spec: {hard: {pods: "5"}}}]
- name: quota-needs-resources
  plant:
  - create resourcequota/cpu: {spec: {hard: {requests.cpu: "4"}}}
  - refused pod/probe: {}
  - create deployment/web: {}
  want: admission QuotaNeedsResources
  says: requests.cpu
  mend: [delete resourcequota/cpu: {}]
- name: limit-range
  plant:
  - create limitrange/narrow: {spec: {limits: [{type: Container, max: {cpu: 500m}}]}}
  - refused pod/probe: {container: {resources: {limits: {cpu: "1"}}}}
  - create deployment/web: {container: {resources: {limits: {cpu: "1"}}}}
  want: admission LimitRange
  says: limitrange/narrow
  mend: [patch limitrange/narrow: {spec: {limits: [{type: Container, max: {cpu: "2"}}]}}]
- name: pod-security
  plant:
  - patch namespace/pod-security: {metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}
  - refused pod/probe: {pod: {hostPID: true}}
  - create daemonset/web: {pod: {hostPID: true}}
  ask: ds/web
  want: admission PodSecurity
  says: hostPID=true
  mend: [patch namespace/pod-security: {metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}}]
- name: webhook-denies
  plant:
  - create validatingwebhookconfiguration/deny:
      webhooks: [{name: deny.example.com, clientConfig: "${deny}", sideEffects: None, admissionReviewVersions: [v1], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: webhook-denies}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]
  - refused pod/probe: {}
  - create deployment/web: {}
  want: admission WebhookDenied
  says: not on a Friday
  mend: [delete validatingwebhookconfiguration/deny: {}]
- name: webhook-broken
  plant:
  - create mutatingwebhookconfiguration/broken:
      webhooks: [{name: broken.example.com, clientConfig: "${broken}", sideEffects: None, admissionReviewVersions: [v1], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: webhook-broken}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]
  - refused pod/probe: {}
  - create job/web: {}
  ask: job/web
  want: admission WebhookUnreachable
  says: broken.example.com
  mend: [delete mutatingwebhookconfiguration/broken: {}]
- name: policy
  plant:
  - create validatingadmissionpolicy/team:
      spec: {matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}, validations: [{expression: "false", message: pods need a team}]}
  - create validatingadmissionpolicybinding/team:
      spec: {policyName: team, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policy}}}}
  - refused pod/probe: {}
  - create deployment/web: {}
  want: admission PolicyDenied
  says: pods need a team
  mend: [patch validatingadmissionpolicybinding/team: {spec: {validationActions: [Warn]}}]
- name: mutating-policy
  kubelet: true
  plant:
  - create mutatingadmissionpolicy/owner:
      spec:
        matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
        reinvocationPolicy: Never
        mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/hostname", value: object.metadata.labels.team}]'}}]
  - create mutatingadmissionpolicybinding/owner:
      spec: {policyName: owner, matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: mutating-policy}}}}
  - refused pod/probe: {}
  - create deployment/web: {}
  want: admission PolicyFailed
  says: MutatingAdmissionPolicy owner
  mend: [delete mutatingadmissionpolicybinding/owner: {}]
- name: service-account
  plant: [create statefulset/web: {pod: {serviceAccountName: robot}}]
  ask: sts/web
  want: admission ServiceAccountMissing
  says: robot
  mend: [create serviceaccount/robot: {}]
- name: priority-class
  plant: [create deployment/web: {pod: {priorityClassName: gold}}]
  want: admission PriorityClassMissing
  says: gold
  mend: [create priorityclass/gold: {value: -1}]
- name: service-of-refused-pods
  plant:
  - create deployment/web: {pod: {runtimeClassName: sandbox}}
  - create service/web: {spec: {selector: {app: web}, ports: [port: 80]}}
  ask: svc/web
  want: admission RuntimeClassMissing
  says: sandbox

- name: paused
  plant: [create deployment/web: {spec: {paused: true}}]
  want: controller Paused
  says: 0 of 1 pod updated
  mend: [patch deployment/web: {spec: {paused: false}}]
- name: deadline
  plant: [create job/web: {spec: {activeDeadlineSeconds: 1}, pod: {schedulingGates: [name: example.com/never]}}]
  ask: jobs.batch/web
  want: controller DeadlineExceeded
  says: longer than 1s
- name: suspended
  plant: [create cronjob/web: {spec: {suspend: true}}]
  ask: cj/web
  want: controller Suspended
  mend: [patch cronjob/web: {spec: {suspend: false}}]
- name: stuck-stateful-set
  plant:
  - create statefulset/web: {pod: {nodeSelector: {zone: nowhere}}}
  - patch pod/web-0: {}
  - patch statefulset/web: {spec: {template: {spec: {nodeSelector: null}}}}
  ask: sts/web
  want: controller StuckOnOldRevision
  says: pod/web-0
- name: selector
  plant:
  - create deployment/web: {spec: {replicas: 0}}
  - create service/web: {spec: {selector: {app: wbe}, ports: [port: 80]}}
  ask: service/web
  want: controller NoMatchingPods
  says: "nearest miss: deployment/web has app=web"
- name: target-port
  plant:
  - create pod/web: {container: {ports: [{name: http, containerPort: 80}]}}
  - create service/web: {spec: {selector: {app: web}, ports: [{port: 80, targetPort: https}]}}
  ask: service/web
  want: controller TargetPortMissing
  says: which name http
- name: no-operator
  plant: [create widget/web: {}]
  ask: widgets.example.com/web
  want: controller NoController

- name: too-large
  plant: [create deployment/web: {spec: {replicas: 50}, container: {resources: {requests: {cpu: "40"}}}}]
  want: scheduling Unschedulable
  says: cpu free, and the pod requests 40
  count: 50
- name: node-selector
  plant: [create deployment/web: {spec: {progressDeadlineSeconds: 1}, pod: {nodeSelector: {disk: ssd}}}]
  want: scheduling Unschedulable
  says: lacks the label disk=ssd
  mend: [patch node/node-1: {metadata: {labels: {disk: ssd}}}]
- name: owned-by-a-widget
  plant:
  - create widget/web: {}
  - status widget/web: {status: {conditions: [{type: Available, status: "False", reason: Waiting}]}}
  - create deployment/part: {owner: widget/web, pod: {schedulingGates: [name: example.com/quota]}}
  ask: widget/web
  want: scheduling SchedulingGated
  says: example.com/quota
- name: no-such-scheduler
  plant: [create pod/web: {pod: {schedulerName: volcano}}]
  ask: po/web
  want: scheduling NoScheduler
  says: volcano
- name: claim-missing
  plant: [create deployment/web: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}]
  want: scheduling ClaimMissing
  mend: [create persistentvolumeclaim/data: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
- name: storage-class
  plant:
  - create statefulset/web:
      spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}
  ask: statefulset/web
  want: scheduling StorageClassMissing
  says: fast
- name: small-volume
  plant:
  - create persistentvolume/small: {spec: {storageClassName: local, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}
  - create persistentvolumeclaim/data: {spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}
  ask: pvc/data
  want: scheduling NoMatchingVolume
  says: persistentvolume/small has only 1Gi

- name: dead-node
  plant:
  - create node/dead: {spec: {unschedulable: true, taints: [{key: example.com/retired, effect: NoSchedule}]}, status: {conditions: [{type: Ready, status: Unknown, message: Kubelet stopped posting node status.}]}}
  - create deployment/web: {spec: {replicas: 3}, pod: {nodeName: dead}}
  want: kubelet NodeNotReady
  says: stopped posting
  count: 3
- name: silent-node
  plant:
  - create node/quiet: {spec: {unschedulable: true, taints: [{key: example.com/retired, effect: NoSchedule}]}, status: {conditions: [{type: Ready, status: "True"}]}}
  - create lease/quiet: {in: kube-node-lease, spec: {leaseDurationSeconds: 40, renewTime: "2020-01-01T00:00:00.000000Z"}}
  ask: node/quiet
  want: kubelet NoKubelet
- name: secret-missing
  plant: [create deployment/web: {container: {envFrom: [secretRef: {name: db}]}}]
  want: kubelet SecretMissing
  says: Secret db
  mend: [create secret/db: {}]
- name: secrets-missing
  plant: [create deployment/web: {container: {envFrom: [secretRef: {name: db}, secretRef: {name: mail}]}}]
  want: kubelet SecretMissing
  says: "also missing: mail"
- name: key-missing
  plant:
  - create configmap/settings: {data: {a: b}}
  - create deployment/web: {container: {env: [{name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}]}}
  want: kubelet ConfigMapKeyMissing
  says: the key mode
  mend: [patch configmap/settings: {data: {mode: fast}}]
- name: mount
  plant: [create deployment/web: {pod: {volumes: [{name: files, configMap: {name: files}}]}, container: {volumeMounts: [{name: files, mountPath: /files}]}}]
  want: kubelet ConfigMapMissing
  says: volume files
  mend: [create configmap/files: {}]
- name: image
  kubelet: true
  plant: [create deployment/web: {simulate: image-pull}]
  want: kubelet ImagePullBackOff
  says: cannot get image app:1

- name: crash
  kubelet: true
  plant: [create deployment/web: {simulate: crash}]
  want: runtime CrashLoopBackOff
  says: exit code 1
- name: memory
  kubelet: true
  plant: [create statefulset/web: {simulate: oom, container: {resources: {limits: {memory: 64Mi}}}}]
  ask: sts/web
  want: runtime OOMKilled
  says: its limit of 64Mi
- name: pods-keep-failing
  kubelet: true
  plant: [create deployment/web: {simulate: fail, spec: {replicas: 2}}]
  want: runtime ContainerFailed
- name: failed-job
  kubelet: true
  plant: [create job/web: {simulate: fail, spec: {backoffLimit: 0}}]
  ask: job/web
  want: runtime ContainerFailed
  says: exit code 1

- name: unready
  kubelet: true
  plant: [create deployment/web: {simulate: unready, container: {readinessProbe: {httpGet: {port: 80, path: /ready}}}}]
  want: probes ReadinessProbeFailed
  says: GET :80/ready
- name: readiness-gate
  kubelet: true
  plant: [create pod/web: {pod: {readinessGates: [conditionType: example.com/in-balancer]}}]
  ask: pod/web
  want: probes ReadinessGate
  says: example.com/in-balancer

- name: finalizer
  plant:
  - create configmap/kept: {metadata: {finalizers: [example.com/backup]}}
  - delete configmap/kept: {}
  ask: cm/kept
  want: deletion Finalizer
  says: example.com/backup
- name: claim-in-use
  plant:
  - create persistentvolumeclaim/data: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - create pod/reader: {pod: {nodeName: node-1, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
  - delete persistentvolumeclaim/data: {}
  ask: pvc/data
  want: deletion ClaimInUse
  says: pod/reader
- name: terminating
  plant:
  - create widget/left: {metadata: {finalizers: [example.com/cloud]}}
  - delete namespace/terminating: {}
  ask: ns/terminating
  want: deletion Finalizer
  says: example.com/cloud

- name: secret-of-the-next-run
  plant: [create cronjob/web: {container: {envFrom: [secretRef: {name: db}]}}]
  ask: cj/web
  want: kubelet SecretMissing
  says: no new pod can start
  mend: [create secret/db: {}]
- name: headless-service
  plant: [create statefulset/web: {spec: {replicas: 0, serviceName: peers}}]
  ask: sts/web
  want: controller ServiceMissing
  says: spec.serviceName names Service peers
- name: ingress-backend
  plant: [create ingress/web: {spec: {rules: [http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}]}}]
  ask: ing/web
  want: controller ServiceMissing
  says: spec.rules[0].http.paths[0].backend.service names Service shop
- name: ingress-certificate
  plant:
  - create service/web: {spec: {type: ExternalName, externalName: example.com}}
  - create ingress/web: {spec: {tls: [secretName: site], defaultBackend: {service: {name: web, port: {number: 80}}}}}
  ask: ing/web
  want: controller SecretMissing
  mend: [create secret/site: {}]
- name: role
  plant: [create rolebinding/web: {roleRef: {kind: Role, name: reader}, subjects: [{kind: User, name: alice}]}]
  ask: rolebinding/web
  want: controller RoleMissing
- name: subject
  plant: [create rolebinding/web: {roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: robot}]}]
  ask: rolebinding/web
  want: controller ServiceAccountMissing
  mend: [create serviceaccount/robot: {}]
- name: scale-target
  plant: [create horizontalpodautoscaler/web: {spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}]
  ask: hpa/web
  want: controller DeploymentMissing
- name: policy-without-pods
  plant: [create networkpolicy/web: {spec: {podSelector: {matchLabels: {app: web}}}}]
  ask: netpol/web
  want: controller NoMatchingPods
- name: two-budgets
  plant:
  - create pod/web: {pod: {schedulingGates: [name: example.com/never]}}
  - create poddisruptionbudget/one: {spec: {minAvailable: 0, selector: {}}}
  - create poddisruptionbudget/other: {spec: {minAvailable: 0, selector: {matchLabels: {app: web}}}}
  ask: pdb/one
  want: deletion OverlappingBudgets
  mend: [delete poddisruptionbudget/other: {}]
- name: load-balancer
  kubelet: true
  plant:
  - create deployment/web: {}
  - create service/web: {spec: {type: LoadBalancer, selector: {app: web}, ports: [port: 80]}}
  ask: svc/web
  want: controller NoLoadBalancer

- name: route-parent
  plant: [create httproute/web: {spec: {parentRefs: [name: front]}}]
  ask: httproute/web
  want: controller GatewayMissing
- name: route-section
  plant:
  - create gateway/front: {spec: {listeners: [{name: http, protocol: HTTP}]}}
  - create httproute/web: {spec: {parentRefs: [{name: front, sectionName: secure}]}}
  ask: httproute/web
  want: controller NoMatchingParent
- name: route-hostname
  plant:
  - create gateway/front: {spec: {listeners: [{name: http, protocol: HTTP, hostname: "*.example.com"}]}}
  - create httproute/web: {spec: {parentRefs: [name: front], hostnames: [example.com]}}
  ask: httproute/web
  want: controller NoMatchingListenerHostname
  mend: [patch httproute/web: {spec: {hostnames: [www.example.com]}}]
- name: route-namespace
  plant:
  - create gateway/shared: {in: default, spec: {listeners: [{name: http, protocol: HTTP}]}}
  - create httproute/web: {spec: {parentRefs: [{namespace: default, name: shared}]}}
  ask: httproute/web
  want: controller NotAllowedByListeners
  mend: [patch gateway/shared: {in: default, spec: {listeners: [{name: http, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}]}}]
- name: route-grant
  plant:
  - create gateway/front: {spec: {listeners: [{name: http, protocol: HTTP}]}}
  - create httproute/web: {spec: {parentRefs: [name: front], rules: [backendRefs: [{namespace: default, name: kubernetes, port: 443}]]}}
  ask: httproute/web
  want: controller RefNotPermitted
  mend:
  - create referencegrant/all: {in: default, spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: route-grant}], to: [{group: "", kind: Service}]}}
- name: route-refused
  plant:
  - create gateway/front: {spec: {listeners: [{name: http, protocol: HTTP}]}}
  - create httproute/web: {spec: {parentRefs: [name: front]}}
  - status httproute/web: {status: {parents: [conditions: [{type: Accepted, status: "False", reason: UnsupportedValue}]]}}
  ask: httproute/web
  want: controller UnsupportedValue
