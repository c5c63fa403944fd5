# Faults whose printed fix is run as it stands, after which the object must be healthy. `plant` and `ask` are as in
# faults.yaml. The fix must contain `says`, and is the first cause's, whose reason is `want`.
#
# node-1 and node-2 have pool=general and zone=a. node-3 has pool=gpu and the taint dedicated=gpu:NoSchedule.
# Every node has 32 processors.
faults:
- name: toleration-key
  plant: [create deployment/web: {pod: {nodeSelector: {pool: gpu}, tolerations: [{key: dedicatd, value: gpu, effect: NoSchedule}]}}]
  says: correct its toleration for dedicatd
- name: toleration-value
  plant: [create statefulset/web: {pod: {nodeSelector: {pool: gpu}, tolerations: [{key: dedicated, value: GPU}]}}]
  ask: sts/web
  says: correct its toleration
- name: toleration-effect
  plant: [create pod/web: {pod: {nodeSelector: {pool: gpu}, tolerations: [{key: dedicated, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]}}]
  ask: pod/web
  says: correct its toleration
- name: no-toleration
  plant: [create deployment/web: {pod: {nodeSelector: {pool: gpu}}}]
  says: tolerate dedicated=gpu:NoSchedule
- name: daemon
  plant: [create daemonset/web: {pod: {nodeSelector: {pool: genral}}}]
  ask: ds/web
  want: NoMatchingNodes
  says: correct the nodeSelector to pool=general
- name: selector-key
  plant: [create deployment/web: {pod: {nodeSelector: {kubernetes.io/hostnam: node-2}}}]
  says: correct the nodeSelector to kubernetes.io/hostname=node-2
- name: selector-unmet
  plant: [create deployment/web: {pod: {nodeSelector: {disk: ssd, pool: general}}}]
  says: drop disk=ssd
- name: two-slips
  plant: [create deployment/web: {pod: {nodeSelector: {pool: gup}, tolerations: [{key: dedicate, operator: Exists}]}}]
  says: pool=gpu, and correct its toleration
- name: affinity
  plant:
  - create deployment/web:
      pod: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [matchExpressions: [{key: pool, operator: In, values: [generall]}]]}}}}
  says: correct generall to general
- name: affinity-unmet
  plant:
  - create deployment/web:
      pod: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [matchExpressions: [{key: disk, operator: Exists}]]}}}}
  says: drop the required nodeAffinity
- name: spread-key
  plant: [create deployment/web: {pod: {topologySpreadConstraints: [{topologyKey: zonee, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]}}]
  says: correct the topologyKey to zone
- name: pod-affinity
  plant:
  - create deployment/web:
      pod: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: absent}}}]}}}
  says: drop the rule
- name: too-large
  plant: [create deployment/web: {container: {resources: {limits: {cpu: "40"}}}}]
  says: request at most 32 cpu
- name: scheduler
  plant: [create deployment/web: {pod: {schedulerName: absent}}]
  want: NoScheduler
  says: use the default scheduler
- name: secret
  plant:
  - create secret/db-login: {}
  - create deployment/web: {container: {envFrom: [secretRef: {name: db-logn}]}}
  want: SecretMissing
  says: correct the name to db-login
- name: key
  plant:
  - create configmap/settings: {data: {MODE: fast}}
  - create cronjob/web: {container: {env: [{name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}]}}
  ask: cj/web
  want: ConfigMapKeyMissing
  says: correct the key to MODE
- name: account
  plant:
  - create serviceaccount/robot: {}
  - create deployment/web: {pod: {serviceAccountName: robots}}
  want: ServiceAccountMissing
  says: correct the name to robot
- name: no-account
  plant: [create deployment/web: {pod: {serviceAccountName: robot}}]
  want: ServiceAccountMissing
  says: kubectl create serviceaccount
- name: subject
  plant:
  - create serviceaccount/robot: {}
  - create rolebinding/web: {roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, namespace: default, name: robot}]}
  ask: rolebinding/web
  want: ServiceAccountMissing
  says: correct the namespace to subject
- name: claim
  plant:
  - create persistentvolumeclaim/data: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - create deployment/web: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: date}}]}}
  want: ClaimMissing
  says: correct the name to data
- name: service-selector
  plant:
  - create deployment/web: {}
  - create service/web: {spec: {selector: {app: wbe}, ports: [port: 80]}}
  ask: svc/web
  want: NoMatchingPods
  says: correct the selector
- name: target-port
  plant:
  - create deployment/web: {container: {ports: [{name: http, containerPort: 80}]}}
  - create service/web: {spec: {selector: {app: web}, ports: [{port: 80, targetPort: www}]}}
  ask: svc/web
  want: TargetPortMissing
  says: correct targetPort to http
- name: ingress-service
  plant:
  - create deployment/web: {}
  - create service/web: {spec: {selector: {app: web}, ports: [port: 80]}}
  - create ingress/web: {spec: {defaultBackend: {service: {name: wbe, port: {number: 80}}}}}
  - status ingress/web: {status: {loadBalancer: {ingress: [ip: 192.0.2.1]}}}
  ask: ingress/web
  want: ServiceMissing
  says: correct the name to web
- name: ingress-port
  plant:
  - create deployment/web: {}
  - create service/web: {spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
  - create ingress/web: {spec: {defaultBackend: {service: {name: web, port: {number: 8080}}}}}
  - status ingress/web: {status: {loadBalancer: {ingress: [ip: 192.0.2.1]}}}
  ask: ingress/web
  want: ServicePortMissing
  says: correct the port to 80
- name: budget
  plant:
  - create deployment/web: {}
  - create poddisruptionbudget/web: {spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}}
  ask: pdb/web
  want: NoDisruptionAllowed
  says: let one pod go
- name: grant
  plant:
  - create deployment/web: {}
  - create service/web: {spec: {selector: {app: web}, ports: [port: 80]}}
  - create namespace/edge: {}
  - create gateway/front: {spec: {listeners: [{name: http, protocol: HTTP, port: 80, tls: {certificateRefs: [{namespace: edge, name: site}]}}]}}
  - status gateway/front: {status: {conditions: [{type: Programmed, status: "True"}]}}
  - create secret/site: {in: edge}
  - create httproute/web: {spec: {parentRefs: [name: front], rules: [backendRefs: [{name: web, port: 80}]]}}
  - status httproute/web: {status: {parents: [conditions: [{type: Accepted, status: "True"}]]}}
  ask: httproute/web
  want: RefNotPermitted
  says: if the owner of edge agrees
